"""A table's cells as text, and its columns as numbers where they hold nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from careveil.tables.cells import plain_numbers, unknown

# Leading zeros, and more digits than a float holds, mark an id or a code.
_CODE = r"^(0\d+|\d{16,})$"


@dataclass(frozen=True)
class Grid:
    """Each distinct spelling is kept and read once: clinical tables repeat a few values many times."""

    names: Sequence[str]
    text: pl.Series
    index: NDArray[np.integer]
    """Rows by columns, into `text`."""

    @classmethod
    def of(cls, cells: pl.Series, names: Sequence[str]) -> Self:
        """From the cells, row after row."""
        distinct = cells.unique()
        index = cells.cast(pl.Enum(distinct)).to_physical().to_numpy().reshape(-1, len(names))
        text = distinct.str.normalize("NFKC").str.strip_chars(" \t\r\n\0")
        return cls(names, text.set(text == "", None), index)

    def as_text(self) -> list[pl.Series]:
        return [self._text(at) for at in range(len(self.names))]

    def typed(self) -> list[pl.Series]:
        absent = unknown(self.text).to_numpy()
        code = self.text.str.contains(_CODE).fill_null(False).to_numpy()
        values = np.where(absent, np.nan, plain_numbers(self.text).to_numpy())
        # "None" or "NA" all the way down may be a category.
        numeric = ((np.isfinite(values) & ~code) | absent)[self.index].all(axis=0) & ~absent[self.index].all(axis=0)
        return [
            _numeric(name, values[self.index[:, at]]) if numeric[at] else self._text(at)
            for at, name in enumerate(self.names)
        ]

    def _text(self, at: int) -> pl.Series:
        return self.text.gather(self.index[:, at]).alias(self.names[at])


def _numeric(name: str, values: NDArray[np.float64]) -> pl.Series:
    column = pl.Series(name, values, nan_to_null=True)
    whole = not ((values != np.round(values)) & ~np.isnan(values)).any() and np.nanmax(np.abs(values)) < 2**53
    return column.cast(pl.Int64) if whole else column
