"""Differential privacy for whole patients: clipping, noise and accounting, each written once."""
