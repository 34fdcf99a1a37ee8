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


def usual_width(rows: Sequence[Sequence[str]]) -> tuple[int, int]:
    """The most common number of fields among rows that have several, and how many rows have it."""
    counts = Counter(len(row) for row in rows if len(row) > 1)
    # Weighed by cells, so that a few lines of "key,value" above a short table do not outvote it.
    return max(counts.items(), key=lambda item: item[0] * item[1], default=(1, 0))


def find_layout(rows: Sequence[Sequence[str]]) -> Layout:
    """The header is the fullest of the rows that come before the first row of data. A row of units may follow."""
    width, _ = usual_width(rows)
    used = len({index for row in rows if len(row) == width for index, cell in enumerate(row) if cell})
    best, best_rank = None, (False, 0)
    for position, row in enumerate(rows):
        filled = sum(map(bool, row))
        if not _could_be_names(row, rows[position + 1 :]):
            if len(row) == width and filled > min(2, used - 1) and not row[0].startswith("#"):
                break
            continue
        rank = (not row[0].startswith("#"), len(set(row) - {""}))
        if 2 * filled > used and rank > best_rank:
            best, best_rank = position, rank
    if best is not None:
        units = any(all(map(_UNIT.fullmatch, row)) for row in rows[best + 1 : best + 2])
        return Layout(len(rows[best]), rows[best], best + 1 + units)
    titles = (len(row) < width or (not any(row[1:]) and not _is_value(row[0])) for row in rows)
    return Layout(width, None, next((position for position, title in enumerate(titles) if not title), 0))


def _could_be_names(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """It has no figure, or it has a word above a column of figures, as in `id,2019,2020`."""
    if not any(_FIGURE.fullmatch(cell) for cell in row):
        return True
    for index, cell in enumerate(row):
        if not _is_value(cell):
            known = [other[index] for other in below if index < len(other) and other[index].lower() not in UNKNOWN]
            if known and all(map(_FIGURE.fullmatch, known)):
                return True
    return False


def _is_value(cell: str) -> bool:
    return cell.lower() in UNKNOWN or bool(_FIGURE.fullmatch(cell))
