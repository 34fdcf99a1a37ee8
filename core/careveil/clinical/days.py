"""Dates that may be only a year or a month."""

from datetime import date


def first_day(text: str) -> date:
    """The earliest day that `2020`, `2020-03` or `2020-03-04` can mean. For sorting and drawing, never for show."""
    return date.fromisoformat(f"{text}-01-01"[:10])
