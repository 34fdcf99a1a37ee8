"""What the cells of a column mean: numbers, dates, text, or nothing."""

import re
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from careveil.errors import InputError

Mark = Literal[".", ","]

UNKNOWN = ("", "?", ".", "..", "-", "--", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "\\n", "missing")
"""Spellings of "not known". A study that lists one of them as a category gets the category."""

_GROUPED: dict[Mark, str] = {
    ".": r"^[+-]?[1-9]\d{0,2}([, ']\d{3})+(\.\d*)?$",
    ",": r"^[+-]?[1-9]\d{0,2}([. ']\d{3})+(,\d*)?$",
}
_TIME = r"[T ]\d{1,2}:\d\d.*$"
_PLAIN_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d %B %Y", "%d-%B-%Y", "%d%B%Y", "%B %d, %Y")
_DOUBTFUL_DATES = (("%d/%m/%Y", "%m/%d/%Y"), ("%d-%m-%Y", "%m-%d-%Y"))


def unknown(column: pl.Series) -> pl.Series:
    """Which cells say that the value is not known."""
    if column.dtype == pl.String:
        return column.str.to_lowercase().is_in(UNKNOWN).fill_null(True)
    return column.is_nan().fill_null(True) if column.dtype.is_float() else column.is_null()


def texts(column: pl.Series) -> pl.Series:
    """Cells as text, null where unknown. An id has one spelling, whether it was saved as `12`, `12.0` or text."""
    text = column.cast(pl.String)
    if column.dtype.is_float():
        text = text.str.strip_suffix(".0")
    return text.set(unknown(column), None)


def spelt_numbers(text: pl.Series, mark: Mark) -> pl.Series:
    """Text as numbers with that decimal mark, thousands grouped or not. Null where it is no such number."""
    plain = text.str.replace("\N{MINUS SIGN}", "-", literal=True)
    plain = plain.str.replace_all(f"[{'.' if mark == ',' else ','} ']", "").zip_with(
        plain.str.contains(_GROUPED[mark]), plain
    )
    if mark == ",":
        plain = plain.set(plain.str.contains(".", literal=True), None).str.replace(",", ".", literal=True)
    return plain.cast(pl.Float64, strict=False)


def numbers(column: pl.Series) -> NDArray[np.float64]:
    """Cells as numbers, NaN where unknown or unreadable. `<0.1` gives its bound.

    `1,234` is unreadable unless another cell of the column shows what its comma means.
    """
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        values = column.cast(pl.Float64)
    else:
        text = column.cast(pl.String).str.replace(r"^\s*([<>]=?|[≤≥])?\s*", "").str.strip_chars_end()
        point, comma = spelt_numbers(text, "."), spelt_numbers(text, ",")
        if comma.count() > point.count():
            values = comma
        elif comma.count() < point.count():
            values = point
        else:
            values = point.set((point != comma).fill_null(False) & text.str.contains(",", literal=True), None)
    read = values.to_numpy()
    return np.where(np.isfinite(read), read, np.nan)


def not_numbers(column: pl.Series, rows: NDArray[np.bool_]) -> str:
    """Says where a column of numbers holds something else."""
    first, others = int(rows.argmax()), int(rows.sum()) - 1
    place = f'column "{column.name}", data row {first + 1}' + f" and {others:,} more" * bool(others)
    if re.fullmatch(r"[+-]?[\d.]*,[\d.,]+", str(column[first])):
        return f"{place}: its comma could be a decimal mark or a thousands separator; write numbers as 1234.5"
    return f"{place}: not a finite number; write one as 1234.5, or leave the cell empty"


def no_id(column: str, rows: NDArray[np.bool_]) -> str:
    return f'column "{column}", data row {rows.argmax() + 1}: no patient id; every row needs one'


def days(column: pl.Series) -> NDArray[np.float64]:
    """Dates as days since 1970, NaN where unknown. The whole column has one spelling, and none is guessed."""
    if column.dtype.is_temporal():
        return column.cast(pl.Date).cast(pl.Int32).cast(pl.Float64).to_numpy()
    text = without_times(column)
    readings = []
    for formats in (*((plain,) for plain in _PLAIN_DATES), *_DOUBTFUL_DATES):
        tried = [_dates(text, spelling) for spelling in formats]
        whole = [dates for dates in tried if dates.count() == text.count()]
        if len(whole) == 2 and not whole[0].equals(whole[1]):
            raise InputError(f'column "{column.name}": its dates could be day or month first; write them as 2024-01-31')
        if whole:
            return days(whole[0])
        readings += tried
    row = (max(readings, key=pl.Series.count).is_null() & text.is_not_null()).arg_true()[0] + 1
    raise InputError(f'column "{column.name}", data row {row}: not a date like the others; write all as 2024-01-31')


def without_times(column: pl.Series) -> pl.Series:
    """Dates as text, up to where a time of day begins."""
    return texts(column).str.replace(_TIME, "")


def _dates(text: pl.Series, spelling: str) -> pl.Series:
    dates = text.str.to_date(spelling, strict=False)
    # A year of two digits would be read as the first century.
    return dates.set((dates.dt.year() < 1800).fill_null(False), None)
