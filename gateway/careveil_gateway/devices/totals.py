"""From a day's readings to its one value."""

from bisect import bisect_right
from collections.abc import Iterable
from operator import attrgetter

from msgspec import Struct

WHOLE_DAY = (-(2**62), 2**62)
"""The span of a total that names its day, and no times."""
UNITS = {"steps": "/d", "sleep_duration": "h", "heart_rate": "/min", "resting_heart_rate": "/min"}


class Point(Struct, frozen=True, array_like=True, gc=False):
    """What one device measured from `start` until just before `end`, in milliseconds since 1970."""

    start: int
    end: int
    value: float
    device: str = ""
    id: str = ""
    version: str = ""
    samples: int = 0
    """How many measurements `value` is the mean of. Zero for an amount, which adds up."""


class Day(Struct, frozen=True):
    concept: str
    date: str
    points: tuple[Point, ...]


def combined(concept: str, points: Iterable[Point]) -> tuple[Point, ...]:
    """The points that stand, given in the order of their arrival.

    A point replaces an older one of its device with the same id or the same span. Where no version tells which is
    older, a count of steps only grows, so the larger stands; of anything else, the one that came last.
    """

    def age(point: Point) -> tuple[str, float]:
        return point.version, point.value if concept == "steps" else 0

    oldest_first = sorted(points, key=age)
    latest = {(it.device, it.id): it for it in oldest_first if it.id}
    spans = {(it.device, it.start, it.end): it for it in oldest_first if not it.id or latest[it.device, it.id] is it}
    return tuple(spans[span] for span in sorted(spans))


def value_of(points: Iterable[Point]) -> float:
    """The sum of amounts, or the mean of samples, in which no moment counts twice.

    Of points that overlap, such as a day's total and its hours, or a watch and a phone, those that together measured
    most are used: weighted interval scheduling.
    """
    by_end = sorted(points, key=attrgetter("end", "start", "value"))
    ends = [point.end for point in by_end]
    best = [(0.0, 0.0)]  # For the first n points: the most weight that can be had, and the sum that goes with it.
    for point in by_end:
        weight, total = best[bisect_right(ends, point.start)]
        taken = weight + (point.samples or point.value), total + point.value * (point.samples or 1)
        best.append(max(best[-1], taken, key=lambda it: it[0]))
    weight, total = best[-1]
    return round(total / weight if by_end[0].samples else total, 3)
