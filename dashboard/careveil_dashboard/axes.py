"""Placing numbers along an axis, as percentages of its length."""

import math
from collections.abc import Iterable
from typing import NamedTuple


class Axis(NamedTuple):
    low: float
    high: float

    @classmethod
    def around(cls, values: Iterable[float], least: float = 0, top: float = math.inf) -> "Axis":
        """Round ends that hold all the values. They are at least `least` apart, so a trifle does not look large.

        Widening stops at `top`, the end of the scale.
        """
        known = list(values) or [0]
        low, high = min(known), max(known)
        if (spare := (least - (high - low)) / 2) > 0:
            low = low - spare if low < 0 else max(low - spare, 0)
            high = min(low + least, max(high, top))
            low = high - least
        step = 10 ** math.floor(math.log10(max(high - low, 1e-9) / 2)) if high > low else 1
        first = math.floor(low / step)
        return cls(first * step, max(math.ceil(high / step), first + 1) * step)

    def at(self, value: float) -> float:
        return round(100 * min(max((value - self.low) / (self.high - self.low), 0), 1), 2)
