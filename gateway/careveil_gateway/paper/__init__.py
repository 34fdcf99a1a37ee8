"""Questionnaires that a patient filled in on paper, and a clinician types in."""
