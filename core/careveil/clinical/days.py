"""Dates that may be only a year or a month."""

from calendar import monthrange
from datetime import date


def first_day(text: str) -> date:
    """The earliest day that `2020`, `2020-03` or `2020-03-04` can mean. For sorting and drawing, never for show."""
    return date.fromisoformat(f"{text}-01-01"[:10])


def last_day(text: str) -> date:
    """The latest day that it can mean."""
    first = first_day(f"{text}-12" if len(text) == 4 else text)
    return first if len(text) == 10 else first.replace(day=monthrange(first.year, first.month)[1])
