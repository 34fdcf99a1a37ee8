"""The draft: a line for each column, with a comment wherever a person should look."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from careveil import tables
from careveil.drafting.identifiers import looks_identifying, patient_id, words
from careveil.drafting.shapes import MIN_PATIENTS, Ints, common_categories, missing_codes, plain, public_range
from careveil.errors import InputError
from careveil.study import parse_study
from careveil.study.reading import flow

_MAX_CATEGORIES = 30
_MAX_CLASSES = 100
_MAX_CODES = 10
_FOLLOW_UP = re.compile(r"(^|_)(\w?time|death|dead|died|surviv\w*|follow_?up|censor\w*|outcome|os|pfs|dfs|rfs)(_|$)")

_HEAD = """\
# A draft. Its ranges and categories come from patients' data, without noise. Check that they would be
# sensible at any hospital, and that every feature is known before the target is. Then set reviewed: true.
"""


@dataclass(frozen=True)
class Draft:
    text: str
    """The study, as YAML."""
    notes: list[str]
    """What was guessed or left out."""


@dataclass
class _Entry:
    """The settings of one column. With none, it is left out, and the comment says why."""

    settings: dict[str, object] = field(default_factory=dict)
    comment: str = ""
    doubtful: bool = False


def draft_study(
    frame: pl.DataFrame,
    name: str,
    targets: Sequence[str],
    *,
    id_column: str | None = None,
    time_column: str | None = None,
    above: float | None = None,
    as_number: bool = False,
    leave_out: Sequence[str] = (),
) -> Draft:
    """A study that predicts `targets` from every other usable column."""
    finder = tables.ColumnFinder(frame)
    targets, leave_out = finder.require(targets), finder.require(leave_out)
    finder.require([column for column in frame.columns if column not in leave_out])
    time_column = finder.require([time_column])[0] if time_column else None
    notes = []
    if id_column:
        [id_column] = finder.require([id_column])
        if id_column in targets:
            raise InputError(f'"{id_column}" cannot be both the id and a target')
    elif id_column := patient_id(frame.drop(*targets, *leave_out, strict=False)):
        notes.append(f'"{id_column}" is taken as the patient id; if it is not, name the right column with --id')
    else:
        notes.append("each row is taken as a different person; if a patient can have several, name the id with --id")
    patients = _patients(frame, id_column)
    count = len(np.unique(patients))
    if count < MIN_PATIENTS:
        raise InputError(f"a draft needs at least {MIN_PATIENTS} patients, and the table has {count}")

    outcomes = {target: _target(frame[target], patients, above, as_number) for target in targets}
    if time_column:
        for entry in outcomes.values():
            entry.settings |= {"time_column": time_column, "times": _times(frame[time_column], patients)}
    others = [column for column in frame if column.name not in {*targets, *leave_out, id_column, time_column}]
    entries = {column.name: _feature(column, patients, count) for column in others}
    features = {column: entry for column, entry in entries.items() if entry.settings}
    left_out = {column: entry.comment for column, entry in entries.items() if not entry.settings}
    if not features:
        reasons = "".join(f'\n  "{column}" {reason}' for column, reason in list(left_out.items())[:20])
        raise InputError(f"no column can be a feature{':' if reasons else ''}{reasons}")
    for column, entry in features.items():
        if _FOLLOW_UP.search(words(column)):
            entry.comment, entry.doubtful = "if it is known only after the outcome, remove it", True
        elif "categories" in entry.settings and any(_settles(frame[column], frame[target]) for target in targets):
            entry.comment, entry.doubtful = "it alone settles the target; if it restates the outcome, remove it", True

    notes += [f'"{column}" is left out: it {reason}' for column, reason in left_out.items()]
    notes += [f'"{column}": {entry.comment}' for column, entry in (outcomes | features).items() if entry.doubtful]
    lines = [_HEAD, "version: 1", f"name: {flow(_slug(name))}", "reviewed: false"]
    lines += ["", "cohort:", f"  id: {flow(id_column)}"] if id_column else []
    lines += ["", "features:", *_lines(features)]
    lines += [f"  # Left out: {flow(column)} {reason}." for column, reason in left_out.items()]
    lines += ["", "targets:", *_lines(outcomes), "", "privacy:", "  epsilon: 3", "  delta: 1e-6", ""]
    text = "\n".join(lines)
    parse_study(text, "the draft")
    return Draft(text, notes)


def _patients(frame: pl.DataFrame, id_column: str | None) -> Ints:
    if id_column is None:
        return np.arange(frame.height)
    ids = tables.texts(frame[id_column])
    if ids.has_nulls():
        raise InputError(tables.no_id(id_column, ids.is_null().to_numpy()))
    return ids.rank("dense").to_numpy().astype(np.int64)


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


def _feature(column: pl.Series, patients: Ints, count: int) -> _Entry:
    if looks_identifying(column, count):
        return _Entry(comment="looks like an identifier")
    if tables.unknown(column).all():
        return _Entry(comment="is empty")
    if _holds_dates(column):
        return _Entry(comment="holds dates")
    numbers = _numbers(column)
    if numbers is None:
        categories, covered = common_categories(column, patients)
        if covered < 0.8 or len(categories) > _MAX_CATEGORIES:
            return _Entry(comment="has too many different values, like an identifier or free text")
        if len(categories) < 2:
            return _Entry(comment=f"has no two values that {MIN_PATIENTS} patients each hold")
        return _Entry({"categories": categories}, "rarer values count as missing" * (covered < 1))
    distinct = numbers.drop_nulls().n_unique()
    if distinct <= 2:
        categories, _ = common_categories(numbers, patients)
        if len(categories) == 2:
            return _Entry({"categories": categories})
        # A flag that is rare here may be common elsewhere, and its coding is nobody's secret.
        flag = set(numbers.drop_nulls().unique()) == {0, 1}
        return _Entry({"range": [0, 1]}) if flag else _Entry(comment="hardly varies")
    entry = _measurement(numbers, patients)
    if entry.settings and distinct <= 6 and column.dtype.is_integer():
        entry.comment = "if codes with no order, use categories"
    return entry


def _measurement(numbers: pl.Series, patients: Ints, *, zero_is_real: bool = False) -> _Entry:
    values = numbers.to_numpy()
    codes = [code for code in missing_codes(values, patients) if code or not zero_is_real]
    limits = public_range(np.where(np.isin(values, codes), np.nan, values), patients)
    if limits is None:
        return _Entry(comment="hardly varies, or is known for too few patients")
    entry = _Entry({"range": [plain(limit) for limit in limits]})
    if codes:
        entry.settings["missing"] = codes
        entry.comment = f"{' and '.join(map(str, codes))} lies far from the other values, and is taken to mean missing"
        entry.doubtful = True
    return entry


def _target(column: pl.Series, patients: Ints, above: float | None, as_number: bool) -> _Entry:
    numbers = _numbers(column)
    if numbers is None and (as_number or above is not None):
        raise InputError(f'the target "{column.name}" holds words, and --above and --as-number need numbers')
    if above is not None:
        return _Entry({"above": plain(above)})
    if numbers is not None:
        values = numbers.drop_nulls().unique().sort().to_list()
        codes = 2 < len(values) <= _MAX_CODES and values[0] in (0, 1) and set(values) <= set(range(len(values) + 1))
        if as_number or not (codes or len(values) == 2):
            if (entry := _measurement(numbers, patients, zero_is_real=True)).settings:
                return entry
            raise InputError(f'the target "{column.name}" {entry.comment}')
    classes, covered = common_categories(column if numbers is None else numbers, patients)
    if len(classes) < 2 and numbers is not None and values == [0, 1]:
        return _Entry({"above": 0})
    if not 2 <= len(classes) <= _MAX_CLASSES:
        raise InputError(
            f'the target "{column.name}" needs 2 to {_MAX_CLASSES} classes that at least {MIN_PATIENTS} patients each '
            f"hold, and has {len(classes)}; write this study by hand"
        )
    doubts = ["rows of rarer classes are not learnt from"] * (covered < 1)
    if numbers is not None and len(values) > 2:
        doubts.append("taken as classes; draft again with --as-number for a number, or --above N for a yes or no")
    return _Entry({"categories": classes}, "; ".join(doubts), bool(doubts))


def _times(column: pl.Series, patients: Ints) -> list[int]:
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


def _settles(feature: pl.Series, target: pl.Series) -> bool:
    pairs = pl.DataFrame({"feature": feature, "target": target}).drop_nulls()
    return pairs.n_unique() == pairs["feature"].n_unique()


def _lines(entries: dict[str, _Entry]) -> list[str]:
    keys = {column: flow(column) + ":" for column in entries}
    width = min(max(map(len, keys.values())), 32)
    return [
        f"  {keys[column]:{width}} {flow(entry.settings)}" + f"  # {entry.comment}" * bool(entry.comment)
        for column, entry in entries.items()
    ]


def _slug(name: str) -> str:
    plain_letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode().lower()
    return re.sub(r"[^a-z0-9]+", "-", plain_letters).strip("-")[:63] or "study"
