"""What a draft says of one column."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from careveil import tables
from careveil.arrays import Floats, Ints
from careveil.drafting.shapes import MIN_PATIENTS, common_categories, missing_codes, plain, public_range
from careveil.errors import InputError
from careveil.tables.identifiers import looks_identifying, words

_MAX_CATEGORIES = 30
_MAX_CLASSES = 100
_MAX_CODES = 10
_MAX_WHOLE_SPAN = 30


@dataclass
class Entry:
    """The settings of one column. With none, it is left out, and the comment says why."""

    settings: dict[str, Any] = field(default_factory=dict)
    comment: str = ""
    doubtful: bool = False


def _numbers(column: pl.Series) -> pl.Series | None:
    """The column as numbers, or None if it is one of words. A few words among numbers are a fault of the table."""
    if column.dtype == pl.Boolean or column.dtype.is_temporal():
        return None
    values, known = tables.numbers(column), ~tables.unknown(column).to_numpy()
    unreadable = np.isnan(values) & known
    bands = column.dtype == pl.String and column.str.contains("^[<>≤≥]").sum() > 0.5 * known.sum()
    if bands or (unreadable.any() and column.n_unique() <= _MAX_CODES and unreadable.sum() >= MIN_PATIENTS):
        return None
    if unreadable.sum() > 0.2 * known.sum():
        return None
    if unreadable.any():
        raise InputError(f"{tables.not_numbers(column, unreadable)}, or use --leave-out")
    if column.dtype == pl.Float32:
        values = tables.numbers(column.cast(pl.String))
    return pl.Series(column.name, values, nan_to_null=True)


def feature_entries(columns: Sequence[pl.Series], patients: Ints, count: int) -> dict[str, Entry]:
    """A code for "not known" that one column shows is looked for in the others too. Zero is too often real."""
    entries = {column.name: _feature(column, patients, count) for column in columns}
    used = {code for entry in entries.values() for code in entry.settings.get("missing", ()) if code}
    return {column.name: _feature(column, patients, count, used) for column in columns} if used else entries


def entries_so_far(column: pl.Series, target: Entry, patients: Ints, horizon_days: int) -> dict[str, Entry]:
    """The features that hold a target's own column up to this visit. A number is then learnt as a change."""
    now, usual = f"{column.name}_now", f"{column.name}_usual"
    if "range" not in target.settings:
        today = _feature(column, patients, len(np.unique(patients)))
        return {now: Entry({"column": column.name, **today.settings})} if today.settings else {}
    settings = {"column": column.name, **target.settings}
    target.settings["baseline"] = now
    return {
        now: Entry(settings),
        usual: Entry(settings | {"summary": "weighted_mean", "half_life_days": min(2 * horizon_days, 50_000)}),
    }


def _feature(column: pl.Series, patients: Ints, count: int, used: Collection[int] = ()) -> Entry:
    if looks_identifying(column, count):
        return Entry(comment="looks like an identifier")
    if tables.unknown(column).all():
        return Entry(comment="is empty")
    if _holds_dates(column):
        return Entry(comment="holds dates")
    numbers = _numbers(column)
    if numbers is None:
        categories, covered = common_categories(column, patients)
        if covered < 0.8 or len(categories) > _MAX_CATEGORIES:
            return Entry(comment="has too many different values, like an identifier or free text")
        if len(categories) < 2:
            return Entry(comment=f"has no two values that {MIN_PATIENTS} patients each hold")
        return Entry({"categories": categories}, "rarer values count as missing" * (covered < 1))
    codes = missing_codes(numbers.to_numpy(), patients, used)
    numbers = numbers.set(numbers.is_in([float(code) for code in codes]).fill_null(False), None)
    return _with_codes(_number_feature(numbers, patients), codes)


def _number_feature(numbers: pl.Series, patients: Ints) -> Entry:
    distinct = numbers.drop_nulls().unique()
    if len(distinct) <= 2:
        categories, _ = common_categories(numbers, patients)
        if len(categories) == 2:
            return Entry({"categories": categories})
        # A flag that is rare here may be common elsewhere, and its coding is nobody's secret.
        return Entry({"range": [0, 1]}) if set(distinct) == {0, 1} else Entry(comment="hardly varies")
    entry = _measurement(numbers.to_numpy(), patients)
    if entry.settings and (distinct % 1 == 0).all() and np.ptp(entry.settings["range"]) <= _MAX_WHOLE_SPAN:
        entry.settings["whole"] = True
        entry.comment = "if codes with no order, use categories" * (len(distinct) <= 6)
    return entry


def _measurement(values: Floats, patients: Ints) -> Entry:
    limits = public_range(values, patients)
    if limits is None:
        return Entry(comment="hardly varies, or is known for too few patients")
    return Entry({"range": [plain(limit) for limit in limits]})


def _with_codes(entry: Entry, codes: list[int]) -> Entry:
    if not entry.settings or not codes:
        return entry
    doubt = f"{' and '.join(map(str, codes))} lies far from the other values, and is taken to mean missing"
    return Entry(entry.settings | {"missing": codes}, "; ".join(filter(None, [doubt, entry.comment])), doubtful=True)


def target_entry(column: pl.Series, patients: Ints, above: float | None, as_number: bool) -> Entry:
    numbers = _numbers(column)
    if numbers is None and (as_number or above is not None):
        raise InputError(f'the target "{column.name}" holds words, and --above and --as-number need numbers')
    if above is not None:
        return Entry({"above": plain(above)})
    if numbers is not None:
        values = numbers.drop_nulls().unique().sort().to_list()
        codes = 2 < len(values) <= _MAX_CODES and values[0] in (0, 1) and set(values) <= set(range(len(values) + 1))
        if as_number or not (codes or len(values) == 2):
            read = numbers.to_numpy()
            missing = [code for code in missing_codes(read, patients) if code]
            if (entry := _measurement(np.where(np.isin(read, missing), np.nan, read), patients)).settings:
                return _with_codes(entry, missing)
            raise InputError(f'the target "{column.name}" {entry.comment}')
    classes, covered = common_categories(column if numbers is None else numbers, patients)
    if len(classes) < 2 and numbers is not None and values == [0, 1]:
        return Entry({"above": 0})
    if not 2 <= len(classes) <= _MAX_CLASSES:
        raise InputError(
            f'the target "{column.name}" needs 2 to {_MAX_CLASSES} classes that at least {MIN_PATIENTS} patients each '
            f"hold, and has {len(classes)}; write this study by hand"
        )
    doubts = ["rows of rarer classes are not learnt from"] * (covered < 1)
    if numbers is not None and len(values) > 2:
        doubts.append("taken as classes; draft again with --as-number for a number, or --above N for a yes or no")
    return Entry({"categories": classes}, "; ".join(doubts), bool(doubts))


def event_times(column: pl.Series, patients: Ints) -> list[int]:
    """Up to ten equal steps of a round length, through most of the follow-up."""
    numbers = _numbers(column)
    limits = None if numbers is None else public_range(numbers.to_numpy(), patients)
    if limits is None:
        raise InputError(f'"{column.name}" must hold the days to the event or to the end of follow-up')
    span = 0.6 * limits[1]
    step = next((step for step in (1, 7, 30, 91, 182, 365) if span <= 10 * step), 730)
    return [step * index for index in range(1, min(10, max(1, int(span / step))) + 1)]


def _holds_dates(column: pl.Series) -> bool:
    if column.dtype.is_numeric():
        # As a spreadsheet counts days, or as 20240131. Small numbers are days since entry.
        return bool({"date", "dt"} & set(words(column.name).split("_"))) and bool((column > 10_000).all())
    dated = column.cast(pl.String).str.contains(r"\d[-/.]\d\d?[-/.]\d|\d[ -]?\p{L}{3,9}[ -]?\d{4}")
    return 2 * dated.sum() > dated.count()
