"""Contributions as 64-bit integers whose public bounds rule out overflow.

An entry is at most 2^30, in steps of 2^-24, and a sum has at most 2^8 sites, so a total stays within 2^62. Under
differential privacy one patient adds at most 1, and the noise spans thousands of steps or more. Rounding comes after
the noise, so it also removes the low bits by which floating-point noise can give itself away.
"""

import numpy as np

from careveil.arrays import Floats, Ints

SCALE = 2.0**24
MAX_ENTRY = 2.0**30


def to_fixed(values: Floats) -> Ints:
    """Entries beyond the bound saturate, and NaN counts as zero."""
    return np.rint(np.clip(np.nan_to_num(values), -MAX_ENTRY, MAX_ENTRY) * SCALE).astype(np.int64)


def from_fixed(total: Ints) -> Floats:
    return total / SCALE
