"""How many queries it takes to copy a model.

This repeats the study of Balaban et al., "Privacy-Preserving Machine Learning (PPML) Inference for Clinically
Actionable Models" (IEEE Access, 2025): a site fits substitutes to the answers that it gets. Its queries are not chosen
cleverly, so the result is an upper bound on what a copy costs, never a proof of safety.
"""
