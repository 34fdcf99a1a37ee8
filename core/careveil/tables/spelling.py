"""Cells that can be read in two ways: `1,234`, `1.234` and `01/02/2024`.

They are rewritten here so that they have one reading. Everywhere else, a cell means what it alone says.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from careveil.errors import InputError
from careveil.tables import cells
from careveil.tables.grid import Grid

Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Spelling:
    """What someone who knows a file says about it."""

    decimal: Literal["point", "comma"] | None = None
    dates: Literal["day-first", "month-first"] | None = None


@dataclass(frozen=True)
class _Doubt:
    """Two ways to read cells. Each array has an entry for each distinct cell, and each pair one for each way."""

    option: str
    ways: tuple[str, str]
    problem: str
    doubtful: Flags
    shows: tuple[Flags, Flags]
    """The cells that can be read in that way only."""
    readable: Flags
    rewritten: tuple[pl.Series, pl.Series]
    presumed: NDArray[np.intp]
    """The way that the cell and the file's format suggest."""
    plain: Flags
    """The cells that are read in the first way if nothing speaks against it."""


def inferred(grid: Grid, separator: str | None) -> Grid:
    """Each doubtful cell is read as the rest of its column shows or, failing that, the rest of the table.

    With no such evidence a point is decimal, and the others are left as they are, which is unreadable.
    """
    for find in (_marks, _orders):
        if (doubt := find(grid.text, separator, Spelling())) is None:
            continue
        own, table, of_the_kind = _evidence(grid, doubt, separator)
        shown = np.where(own.any(axis=0), own, table[:, None])
        chosen = doubt.doubtful[grid.index] & (of_the_kind & (shown.sum(axis=0) == 1))
        grid = _rewritten(grid, doubt, chosen, shown[1].astype(np.intp))
    return grid


def declared(grid: Grid, separator: str | None, spelling: Spelling, columns: Collection[str]) -> Grid:
    """Each doubtful cell of `columns` is read by `spelling`, or else by the cell and the separator alone.

    The other cells can have the table refused, if they do not bear that reading out. They never change it, so one
    patient's row has no effect on how another's is read.
    """
    wanted = np.array([name in columns for name in grid.names], dtype=bool)
    for find in (_marks, _orders):
        if (doubt := find(grid.text, separator, spelling)) is None:
            continue
        own, table, _ = _evidence(grid, doubt, separator)
        stated = getattr(spelling, doubt.option)
        ways = (np.full_like(doubt.presumed, doubt.ways.index(stated)) if stated else doubt.presumed)[grid.index]
        # A statement outweighs other columns only if they disagree among themselves.
        shown = np.where(own.any(axis=0), own, table[:, None] & (not (stated and table.all())))
        backed, opposed = np.where(ways, shown[1], shown[0]), np.where(ways, shown[0], shown[1])
        if not stated:
            backed |= doubt.plain[grid.index]
        chosen = doubt.doubtful[grid.index] & wanted
        if (refused := chosen & (opposed | ~(backed | bool(stated)))).any():
            row, column = np.unravel_index(refused.argmax(), refused.shape)
            advice = (
                f"other cells do not fit --{doubt.option} {stated}"
                if stated
                else f"say which with --{doubt.option} {' or '.join(doubt.ways)}"
            )
            raise InputError(f'column "{grid.names[column]}", data row {row + 1}: {doubt.problem}; {advice}')
        grid = _rewritten(grid, doubt, chosen, ways)
    return grid


def _evidence(grid: Grid, doubt: _Doubt, separator: str | None) -> tuple[Flags, Flags, Flags]:
    """The ways that each column shows, those that the table shows, and which columns are mostly of the kind."""
    known = ~cells.unknown(grid.text).to_numpy()
    of_the_kind = 2 * doubt.readable[grid.index].sum(axis=0) > known[grid.index].sum(axis=0)
    own = np.array([shows[grid.index].any(axis=0) for shows in doubt.shows])
    table = (own & of_the_kind).any(axis=1)
    # Workbooks and Parquet have no separator, and their numbers have decimal points.
    table[0] |= doubt.option == "decimal" and separator is None
    return own, table, of_the_kind


def _rewritten(grid: Grid, doubt: _Doubt, chosen: Flags, ways: NDArray[np.intp]) -> Grid:
    """The doubtful cells' two rewritings follow the grid's texts, in turn."""
    places = len(grid.text) + 2 * (np.cumsum(doubt.doubtful) - 1)
    both = pl.concat(doubt.rewritten).gather(np.arange(2 * doubt.doubtful.sum()).reshape(2, -1).T.ravel())
    return replace(
        grid, text=pl.concat([grid.text, both]), index=np.where(chosen, places[grid.index] + ways, grid.index)
    )


def _marks(text: pl.Series, separator: str | None, spelling: Spelling) -> _Doubt | None:
    if spelling.decimal != "comma" and not text.str.contains(r",|\.\d{3}\.").any():
        return None
    bare = cells.without_comparison(text)
    point, comma = (cells.spelt_numbers(bare, mark).is_finite().fill_null(False).to_numpy() for mark in (".", ","))
    doubtful, has_comma = _holds(bare, cells.TWO_NUMBERS), _holds(bare, ",")
    if not doubtful.any():
        return None
    found = text.filter(doubtful)
    return _Doubt(
        "decimal",
        ("point", "comma"),
        "its point or comma could be a decimal mark or a thousands separator",
        doubtful,
        (point & ~comma, comma & ~point),
        point | comma,
        (found.str.replace(",", ""), found.str.replace(".", "", literal=True).str.replace(",", ".")),
        # Spreadsheets separate by semicolons where the comma is decimal.
        (has_comma & (separator == ";")).astype(np.intp),
        ~has_comma,
    )


def _orders(text: pl.Series, separator: str | None, spelling: Spelling) -> _Doubt | None:
    readable = _holds(text, cells.YEAR_LAST)
    if not readable.any():
        return None
    first, second = (text.str.extract(cells.YEAR_LAST, group).cast(pl.Int8).fill_null(0).to_numpy() for group in (1, 2))
    doubtful = (first <= 12) & (second <= 12) & (first != second)
    found = text.filter(doubtful)
    return _Doubt(
        "dates",
        ("day-first", "month-first"),
        "its date could be day or month first",
        doubtful,
        (first > 12, second > 12),
        readable,
        (found.str.replace(cells.YEAR_LAST, "${3}-${2}-${1}"), found.str.replace(cells.YEAR_LAST, "${3}-${1}-${2}")),
        np.zeros(len(text), dtype=np.intp),
        np.zeros(len(text), dtype=bool),
    )


def _holds(text: pl.Series, pattern: str) -> Flags:
    return text.str.contains(pattern).fill_null(False).to_numpy()
