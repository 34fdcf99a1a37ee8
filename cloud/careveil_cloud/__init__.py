"""The cloud enrols sites, runs studies, signs and stores models, and computes on ciphertexts."""
