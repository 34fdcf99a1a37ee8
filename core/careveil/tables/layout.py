"""Where the table is among the rows of a file: below a title, with or without a header."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from careveil.tables.cells import UNKNOWN

HEAD_ROWS = 100
"""How many rows that are not empty decide the layout."""

_FIGURE = re.compile(r"[<>=+\-\N{MINUS SIGN}]*[.,]?\d[\d.,' /:T-]*([eE][+-]?\d+)?")
_UNIT = re.compile(r"-?|\(\D[^,]*\)|\[\D[^,]*\]")


@dataclass(frozen=True)
class Layout:
    width: int
    header: Sequence[str] | None
    start: int
    """The first row of data."""


def is_figure(cell: str) -> bool:
    """Whether it looks like a number or a date, in any country's spelling."""
    return bool(_FIGURE.fullmatch(cell))


def usual_width(rows: Sequence[Sequence[str]]) -> int:
    """The most common number of fields, among rows that have several."""
    counts = Counter(len(row) for row in rows if len(row) > 1)
    # Weighed by cells, so that a few lines of "key,value" above a short table do not outvote it.
    return max(counts, key=lambda width: width * counts[width], default=1)


def find_layout(rows: Sequence[Sequence[str]]) -> Layout:
    """The header is the fullest of the rows that come before the first row of data. A row of units may follow."""
    width = usual_width(rows)
    used = len({index for row in rows if len(row) == width for index, cell in enumerate(row) if cell})
    best, best_rank = None, (False, 0)
    for position, row in enumerate(rows):
        # A column of row labels often has no name.
        named = [cell for cell in row if cell] + [""] * (not row[0] and all(row[1:]))
        comment = row[0].startswith("#") and row[0] != "#"
        if _could_be_names(row, rows[position + 1 :]):
            rank = (not comment, len(set(named)))
            if 2 * len(named) > used and rank > best_rank:
                best, best_rank = position, rank
        elif len(row) == width and len(named) > min(2, used - 1) and not comment:
            break
    if best is not None:
        units = any(all(map(_UNIT.fullmatch, row)) for row in rows[best + 1 : best + 2])
        return Layout(len(rows[best]), rows[best], best + 1 + units)
    titles = (len(row) < width or (not any(row[1:]) and not _is_value(row[0])) for row in rows)
    return Layout(width, None, next((position for position, title in enumerate(titles) if not title), 0))


def _could_be_names(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """It has words and no figure; or it alone counts its columns; or a word in it heads a column of figures."""
    if not any(map(is_figure, row)):
        return not all(map(_is_value, row))
    if below and _counts(row) and not _counts(below[0]):
        return True
    for index, cell in enumerate(row):
        if not _is_value(cell):
            known = [other[index] for other in below if index < len(other) and other[index].lower() not in UNKNOWN]
            if known and all(map(is_figure, known)):
                return True
    return False


def _counts(row: Sequence[str]) -> bool:
    """As `0,1,2,3` does above a saved array, and `2019,2020,2021,2022` above years."""
    figures = [cell for cell in row if is_figure(cell)]
    if len(figures) < 4 or not figures[0].isdecimal() or len(figures[0]) > 4:
        return False
    first = int(figures[0])
    # Four small numbers in a row could be someone's answers.
    return (not 0 < first < 1900 or len(figures) > 7) and figures == [str(first + n) for n in range(len(figures))]


def _is_value(cell: str) -> bool:
    return cell.lower() in UNKNOWN or is_figure(cell)
