"""Other libraries' comparisons, as thresholds for the one comparison that trees here make: `x <= t` in float64."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from careveil.arrays import Floats

_SIGN = np.uint64(1 << 63)


def last_passing(passes: Callable[[Floats], NDArray[np.bool_]], count: int) -> Floats:
    """For `count` tests that pass up to some number and fail beyond it, the greatest float64 that passes each.

    It bisects over all floats in their order, so the result is exact whatever rounding the tests do.
    """
    low, high = (np.full(count, _rank(np.array([end]))[0]) for end in (-np.inf, np.inf))
    with np.errstate(over="ignore", invalid="ignore"):
        for _ in range(64):
            middle = low + (high - low) // 2
            passed = passes(_float(middle))
            low, high = np.where(passed, middle, low), np.where(passed, high, middle)
    return _float(low)


def float32_below(thresholds: Floats) -> Floats:
    """XGBoost's `float32(x) < t`."""
    narrow = _narrow(thresholds)
    return _last_rounding_to(np.nextafter(narrow, np.float32(-np.inf)))


def float32_at_most(thresholds: Floats) -> Floats:
    """scikit-learn's `float32(x) <= t`, where `t` is a float64."""
    narrow = _narrow(thresholds)
    return _last_rounding_to(np.where(narrow > thresholds, np.nextafter(narrow, np.float32(-np.inf)), narrow))


def _last_rounding_to(narrow: NDArray[np.float32]) -> Floats:
    with np.errstate(over="ignore", invalid="ignore"):
        halfway = (narrow.astype(np.float64) + np.nextafter(narrow, np.float32(np.inf))) / 2
    return np.where(_narrow(halfway) <= narrow, halfway, np.nextafter(halfway, -np.inf))


def _narrow(values: Floats) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):
        return values.astype(np.float32)


def _rank(values: Floats) -> NDArray[np.uint64]:
    bits = values.view(np.uint64)
    return np.where(bits & _SIGN, ~bits, bits | _SIGN)


def _float(ranks: NDArray[np.uint64]) -> Floats:
    return np.where(ranks & _SIGN, ranks ^ _SIGN, ~ranks).view(np.float64)
