"""What a caller hands in, as the arrays that models are made of."""

import numpy as np
from numpy.typing import ArrayLike

from careveil.arrays import Floats
from careveil.errors import InputError


def numbers(values: ArrayLike, what: str) -> Floats:
    """A float64 copy. The error never shows a value, which may be a patient's."""
    try:
        return np.array(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{what} must be a rectangular array of numbers") from None


def finite(values: ArrayLike, what: str, dimensions: int) -> Floats:
    array = numbers(values, what)
    if array.ndim != dimensions:
        raise InputError(f"{what} must have {dimensions} dimension(s), and the shape is {array.shape}")
    if not np.isfinite(array).all():
        raise InputError(f"{what} must be finite, without NaN or infinity")
    return array
