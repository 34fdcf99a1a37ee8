"""What a cell means: a number, a date, text, or nothing. No other cell has a say, which privacy depends on."""

import re
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

Mark = Literal[".", ","]

UNKNOWN = ("", "?", ".", "..", "-", "--", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "\\n", "missing")
"""Spellings of "not known". A study that lists one of them as a category gets the category."""

TWO_NUMBERS = r"^[+\-\u2212]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
"""A number that depends on the decimal mark."""
YEAR_LAST = r"^([0-9]{1,2})[/-]([0-9]{1,2})[/-]([0-9]{4})"
"""A date that some countries begin with the day, and others with the month."""

_GROUPED: dict[Mark, str] = {
    ".": r"^[+-]?[1-9]\d{0,2}((,\d{3})+|([ ']\d{3})+)(\.\d*)?$",
    ",": r"^[+-]?[1-9]\d{0,2}((\.\d{3})+|([ ']\d{3})+)(,\d*)?$",
}
_TIME = r"[T ]\d{1,2}:\d\d.*$"
_PLAIN_DATES = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d %B %Y", "%d-%B-%Y", "%d%B%Y", "%B %d, %Y")


def unknown(column: pl.Series) -> pl.Series:
    """Which cells say that the value is not known."""
    if column.dtype == pl.String:
        return column.str.to_lowercase().is_in(UNKNOWN).fill_null(True)
    return column.is_nan().fill_null(True) if column.dtype.is_float() else column.is_null()


def texts(column: pl.Series) -> pl.Series:
    """Cells as text, null where unknown. A whole number has no point."""
    text = column.cast(pl.String)
    if column.dtype.is_float():
        text = text.str.strip_suffix(".0")
    return text.set(unknown(column), None)


def ids(column: pl.Series) -> pl.Series:
    """As `texts`. An id has one spelling, whether it was saved as `1234`, `1234.0` or `1,234`."""
    text = texts(column).str.replace(r"^(0|[1-9]\d*)[.,]0+$", "${1}")
    return text.str.replace_all("[, ']", "").zip_with(text.str.contains(_GROUPED["."]), text)


def spelt_numbers(text: pl.Series, mark: Mark) -> pl.Series:
    """Text as numbers with that decimal mark, thousands grouped or not. Null where it is no such number."""
    plain = text.str.replace("\N{MINUS SIGN}", "-", literal=True)
    plain = plain.str.replace_all(f"[{'.' if mark == ',' else ','} ']", "").zip_with(
        plain.str.contains(_GROUPED[mark]), plain
    )
    if mark == ",":
        plain = plain.set(plain.str.contains(".", literal=True), None).str.replace(",", ".", literal=True)
    return plain.cast(pl.Float64, strict=False)


def plain_numbers(text: pl.Series) -> pl.Series:
    """Text as numbers, with either decimal mark. `1.234` has a decimal point, and `1,234` is null like any word."""
    values = text.cast(pl.Float64, strict=False)
    rest = (values.is_null() & text.is_not_null()).arg_true()
    if rest.is_empty():
        return values
    others = text.gather(rest)
    distinct = others.unique()
    read = spelt_numbers(distinct, ".").fill_null(spelt_numbers(distinct, ","))
    read = read.set(distinct.str.contains(TWO_NUMBERS) & distinct.str.contains(","), None)
    return values.scatter(rest, others.replace_strict(distinct, read, return_dtype=pl.Float64))


def without_comparison(text: pl.Series) -> pl.Series:
    return text.str.replace(r"^\s*([<>]=?|[≤≥])?\s*", "").str.strip_chars_end()


def numbers(column: pl.Series) -> NDArray[np.float64]:
    """Cells as numbers, NaN where unknown or unreadable. `<0.1` gives its bound."""
    if column.dtype.is_numeric() or column.dtype == pl.Boolean:
        values = column.cast(pl.Float64)
    else:
        text = column.cast(pl.String)
        values = text.cast(pl.Float64, strict=False)
        if values.null_count() > text.null_count():
            values = plain_numbers(without_comparison(text))
    read = values.to_numpy()
    return np.where(np.isfinite(read), read, np.nan)


def not_numbers(column: pl.Series, rows: NDArray[np.bool_]) -> str:
    """Says where a column of numbers holds something else."""
    if re.fullmatch(r"[+-]?[\d.]*,[\d.,]+", str(column[int(rows.argmax())])):
        problem = "its comma could be a decimal mark or a thousands separator; write numbers as 1234.5"
    else:
        problem = "not a finite number; write one as 1234.5, or leave the cell empty"
    return f"{_place(column, rows)}: {problem}"


def not_dates(column: pl.Series, rows: NDArray[np.bool_]) -> str:
    found = re.match(YEAR_LAST, str(column[int(rows.argmax())]))
    doubtful = found and max(int(found[1]), int(found[2])) <= 12
    problem = "its date could be day or month first" if doubtful else "not a date like the others"
    return f"{_place(column, rows)}: {problem}; write dates as 2024-01-31"


def _place(column: pl.Series, rows: NDArray[np.bool_]) -> str:
    others = int(rows.sum()) - 1
    return f'column "{column.name}", data row {rows.argmax() + 1}' + f" and {others:,} more" * bool(others)


def no_id(column: str, rows: NDArray[np.bool_]) -> str:
    return f'column "{column}", data row {rows.argmax() + 1}: no patient id; every row needs one'


def days(column: pl.Series) -> NDArray[np.float64]:
    """Dates as days since 1970, NaN where unknown or unreadable, as `01/02/2024` is."""
    if column.dtype.is_temporal():
        return column.cast(pl.Date).cast(pl.Int32).cast(pl.Float64).to_numpy()
    text = without_times(column)
    distinct = text.drop_nulls().unique()
    day, month = (_dates(distinct.str.replace_all("-", "/"), spelling) for spelling in ("%d/%m/%Y", "%m/%d/%Y"))
    dates = day.fill_null(month).set((day != month).fill_null(False), None)
    for spelling in _PLAIN_DATES:
        dates = dates.fill_null(_dates(distinct, spelling))
    return days(text.replace_strict(distinct, dates, default=None, return_dtype=pl.Date))


def without_times(column: pl.Series) -> pl.Series:
    """Dates as text, up to where a time of day begins."""
    return texts(column).str.replace(_TIME, "")


def _dates(text: pl.Series, spelling: str) -> pl.Series:
    dates = text.str.to_date(spelling, strict=False)
    # A year of two digits would be read as the first century.
    return dates.set((dates.dt.year() < 1800).fill_null(False), None)
