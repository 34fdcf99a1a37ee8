"""Public ranges and categories for a column, from what many patients share."""

import math
from collections.abc import Collection

import numpy as np
import polars as pl

from careveil import tables
from careveil.arrays import Floats, Ints
from careveil.features.values import MISSING_CODES
from careveil.study import Category
from careveil.words import fold

MIN_PATIENTS = 10
"""How many patients must hold a category before a draft may name it."""

_TAIL = 0.01
_MIN_TAIL_PATIENTS = 3
_WIDENING = 0.2


def common_categories(column: pl.Series, patients: Ints) -> tuple[list[Category], float]:
    """The values that enough patients hold, each in its usual spelling, and their share of the known cells."""
    # "None" is an answer among words, as in "none, mild, severe".
    cells = pl.DataFrame({"value": column, "patient": patients}).filter(
        ~tables.unknown(column) | (column.cast(pl.String).str.to_lowercase() == "none").fill_null(False)
    )
    spellings = cells["value"].value_counts().sort("count", "value", descending=[True, False])["value"]
    usual: dict[str, Category] = {}
    spelt = [usual.setdefault(fold(value), value) for value in spellings]
    held = (
        cells.group_by(pl.col("value").replace_strict(spellings, spelt, return_dtype=column.dtype))
        .agg(pl.col("patient").n_unique(), pl.len())
        .filter(pl.col("patient") >= MIN_PATIENTS)
        .sort("value")
    )
    return [plain(value) for value in held["value"]], int(held["len"].sum()) / max(cells.height, 1)


def public_range(values: Floats, patients: Ints) -> tuple[float, float] | None:
    """The 1st and 99th percentiles among patients, widened and rounded outwards. None if too few patients differ.

    Each end has at least three patients at or beyond it, however many rows one of them has.
    """
    known = ~np.isnan(values)
    _, owner = np.unique(patients[known], return_inverse=True)
    count = owner.max(initial=-1) + 1
    if count < MIN_PATIENTS:
        return None
    lowest, highest = np.full(count, np.inf), np.full(count, -np.inf)
    np.minimum.at(lowest, owner, values[known])
    np.maximum.at(highest, owner, values[known])
    lowest.sort()
    highest.sort()
    for tail in (max(_MIN_TAIL_PATIENTS, round(_TAIL * count)), MIN_PATIENTS):
        low, high = float(lowest[tail - 1]), float(highest[-tail])
        if 1e-100 < high - low < 1e90:
            margin = _WIDENING * (high - low)
            digits = -math.floor(math.log10((high - low) / 2))
            if (values[known] % 1 == 0).all():
                digits = min(digits, 0)
            start = round(math.floor((low - margin) * 10**digits) / 10**digits, digits)
            stop = round(math.ceil((high + margin) * 10**digits) / 10**digits, digits)
            return (max(start, 0) if low >= 0 else start), stop
    return None


def missing_codes(values: Floats, patients: Ints, used: Collection[int] = ()) -> list[int]:
    """Customary codes for "not known" that lie far from every measurement, like a cholesterol of 0.

    Many patients must have one, unless it is among those `used` in other columns.
    """
    held = {code: np.count_nonzero(np.bincount(patients[values == code])) for code in MISSING_CODES}
    codes = [code for code, count in held.items() if count >= (1 if code in used else MIN_PATIENTS)]
    rest = values[~np.isnan(values) & ~np.isin(values, codes)]
    if not codes or not len(rest):
        return []
    if len(np.unique(rest)) < 20:
        # Among a few small numbers, 0 and -1 are values like the others.
        return [code for code in codes if (code < -1 and rest.min() >= 0) or code > 4 * max(1, rest.max())]
    low, lower, upper, high = np.quantile(rest, [_TAIL, 0.25, 0.75, 1 - _TAIL])
    reach = 1.5 * (upper - lower)
    return [code for code in codes if code < low - reach or (code > high + 3 * reach)]


def plain(value: Category) -> Category:
    """A whole number without its point, and a truth value as a word."""
    if isinstance(value, bool):
        return str(value).lower()
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e15 else value
