"""The rows of a CSV file and its kin."""

import csv
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from careveil.errors import InputError
from careveil.tables.layout import HEAD_ROWS, is_figure, usual_width

Row = tuple[int, list[str]]
"""The line on which a row begins, and its cells."""

# The comma comes last: where another separator fits as well, commas are decimal marks.
_SEPARATORS = "\t;|,"
_ANY_SEPARATOR = re.compile(f"[{_SEPARATORS}]")
_DECLARED = re.compile(rb'(?:\xef\xbb\xbf)?"?sep=([\t;|,])"?[\r\n]')


def delimited_rows(content: bytes) -> tuple[Iterator[Row], str]:
    """The rows that are not empty, and the separator at which they are split: the one that fits best."""
    if declared := _DECLARED.match(content):
        return islice(_split(content, declared[1].decode()), 1, None), declared[1].decode()
    best = max(_SEPARATORS, key=lambda separator: _fit(content, separator))
    return _split(content, best), best


def _fit(content: bytes, separator: str) -> float:
    """How many of the first rows split into the usual number of cells, with no other separator left inside them."""
    head: list[list[str]] = []
    with suppress(InputError):
        for _, row in islice(_split(content, separator, strict=False), HEAD_ROWS):
            head.append(row)
    width = usual_width(head)
    rows = [row[:100] for row in head if len(row) == width > 1]
    if len(rows) == 1 and len(head) > 2:
        return -1  # A table of one column, with that character in one cell.
    return sum(is_figure(cell) or not _ANY_SEPARATOR.search(cell) for row in rows for cell in row) / min(width, 100)


def _split(content: bytes, separator: str, *, strict: bool = True) -> Iterator[Row]:
    text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig", newline="")
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for row in reader:
            if any(map(str.strip, row)):
                yield line, row
            line = reader.line_num + 1
    except csv.Error:
        raise InputError(f"line {line} has a quote that is not closed, or text after a closing quote") from None
    except UnicodeDecodeError:
        raise InputError('not UTF-8 text, xlsx or Parquet; save it as "CSV UTF-8"') from None
