"""Which columns of text are numbers, and what their points and commas mean."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from careveil.tables.cells import spelt_numbers, unknown

# Leading zeros, and more digits than a float holds, mark an id or a code.
_CODE = r"^(0\d+|\d{16,})$"


def typed_columns(cells: pl.Series, names: Sequence[str], *, decimal_points: bool = False) -> list[pl.Series]:
    """The columns of a table given row after row.

    `1,234` and `1.234` mean what the rest of their column shows or, failing that, the rest of the table. With no
    such evidence a point is decimal, and a column with commas stays text. `decimal_points` is evidence
    from the format itself.
    """
    # Each distinct spelling is read once: clinical tables repeat a few values many times.
    distinct = cells.unique()
    index = cells.cast(pl.Enum(distinct)).to_physical().to_numpy().reshape(-1, len(names))
    text = distinct.str.normalize("NFKC").str.strip_chars(" \t\r\n\0")
    text = text.set(text == "", None)
    absent = unknown(text).to_numpy()
    code = text.str.contains(_CODE).fill_null(False).to_numpy()
    point, comma = (np.where(absent, np.nan, spelt_numbers(text, mark).to_numpy()) for mark in (".", ","))

    def everywhere(holds: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return np.asarray((holds | absent)[index].all(axis=0))

    by_point, by_comma = everywhere(np.isfinite(point) & ~code), everywhere(np.isfinite(comma) & ~code)
    doubtful = by_point & by_comma & ~everywhere(point == comma)
    shows_point, shows_comma = decimal_points or (by_point & ~by_comma).any(), (by_comma & ~by_point).any()
    if shows_comma and not shows_point:
        by_point &= ~doubtful
    elif shows_comma or not shows_point:
        doubtful &= ~everywhere(~text.str.contains(",", literal=True).fill_null(False).to_numpy())
        by_point, by_comma = by_point & ~doubtful, by_comma & ~doubtful
    # "None" or "NA" all the way down may be a category.
    numeric = (by_point | by_comma) & ~everywhere(absent)
    return [
        _numeric(name, (point if by_point[at] else comma)[index[:, at]])
        if numeric[at]
        else text.gather(index[:, at]).alias(name)
        for at, name in enumerate(names)
    ]


def _numeric(name: str, values: NDArray[np.float64]) -> pl.Series:
    column = pl.Series(name, values, nan_to_null=True)
    whole = not ((values != np.round(values)) & ~np.isnan(values)).any() and np.nanmax(np.abs(values)) < 2**53
    return column.cast(pl.Int64) if whole else column
