"""CSV that is safe to open in a spreadsheet."""

import polars as pl

# What a spreadsheet would run as a formula, unless the whole cell is a plain number.
_FORMULA = r"^\s*[=+\-@]|^[\t\r]"
_NUMBER = r"^[+-]?\d+(\.\d+)?$"


def to_csv(frame: pl.DataFrame) -> str:
    """The frame as CSV, NaN being empty. Text that looks like a formula gets an apostrophe before it."""
    names = _defused(pl.Series(frame.columns, dtype=pl.String))
    columns = [
        (_defused(column) if column.dtype == pl.String else column).alias(name)
        for column, name in zip(frame, names, strict=True)
    ]
    return pl.DataFrame(columns).fill_nan(None).write_csv()


def _defused(text: pl.Series) -> pl.Series:
    return ("'" + text).zip_with((text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)).fill_null(False), text)
