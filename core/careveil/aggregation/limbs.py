"""64-bit integers as several small ones, which the encrypted schemes can add exactly."""

import numpy as np
from numpy.typing import NDArray

from careveil.aggregation.terms import Vector


def limb_count(bits: int) -> int:
    return -(-64 // bits)


def split(vector: Vector, bits: int) -> NDArray[np.int64]:
    """Each number's limbs in turn, lowest first, each of magnitude at most 2^(bits - 1)."""
    half, rest, limbs = 1 << (bits - 1), vector, []
    for _ in range(limb_count(bits)):
        limbs.append(((rest + half) & ((1 << bits) - 1)) - half)
        rest = (rest - limbs[-1]) >> bits
    return np.stack(limbs, axis=1).ravel()


def join(limbs: NDArray[np.int64], bits: int, length: int) -> Vector:
    """The first `length` numbers. Joining a sum of limbs gives the sum of the numbers, modulo 2^64."""
    count = limb_count(bits)
    vector: Vector = (limbs[: length * count].reshape(length, count) << (bits * np.arange(count))).sum(axis=1)
    return vector
