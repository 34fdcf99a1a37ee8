"""In training, no patient's row has a say in how another's is read."""

import csv
import io
from contextlib import suppress

import numpy as np
import polars as pl
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from careveil import tables
from careveil.errors import InputError
from careveil.features import encode
from careveil.study import parse_study
from careveil.tables import Spelling

STUDY = parse_study("""
name: visits
cohort: {id: id, date: seen}
horizon_days: 30
features:
  dose: {range: [0, 2000], missing: [-9], summary: weighted_mean, half_life_days: 20}
  grade: {categories: [1.5, 2, none]}
targets:
  next: {column: dose, range: [0, 2000]}
""")
NAMES = ["id", "seen", "dose", "grade"]
NUMBERS = ["1,234", "1.234", "12,5", "12.5", "1.234,5", "1,234.5", "7", "<0,1", "-9,0", "-9.0", "", "1,234,567", "high"]
DATES = ["01/02/2024", "02/03/2024", "31/01/2024", "01/31/2024", "2024-01-31", "1.3.2024", "30", "20240131", "", "soon"]
GRADES = ["1,5", "1.5", "2,0", "2", "None", "?", "other"]


def rows_of(*ids):
    return st.tuples(*map(st.sampled_from, (ids, DATES, NUMBERS, GRADES)))


def saved(path, rows, separator=","):
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([NAMES, *rows])
    path.write_text(text.getvalue())
    return path


def trained_on(path, spelling=None, strict=True):
    return encode(STUDY, tables.read_for_training(path, STUDY.table_columns, spelling), strict=strict)


def assert_same(one, other, rows=slice(None)):
    for name in ("x", "y", "patients"):
        np.testing.assert_array_equal(getattr(one, name)[rows], getattr(other, name))


@settings(max_examples=100)
@given(
    st.lists(rows_of("1", "1.0", "2"), min_size=1, max_size=3),
    rows_of("3", "A7"),
    st.sampled_from(",;\t"),
    st.builds(Spelling, st.sampled_from([None, "point", "comma"]), st.sampled_from([None, "day-first", "month-first"])),
)
@example([("1", "30", "1.234", "1,5")], ("A7", "soon", "12,5", "other"), ";", Spelling())
@example([("1", "30", "-9,0", "1,5"), ("1.0", "60", "7", "2")], ("A7", "soon", "high", "other"), ";", Spelling())
def test_adding_a_row_never_changes_anothers_features(tmp_path_factory, rows, added, separator, spelling):
    path = tmp_path_factory.getbasetemp() / "spelt.csv"
    # A table that is refused trains nothing.
    with suppress(InputError):
        without = trained_on(saved(path, rows, separator), spelling, strict=False)
        assert_same(trained_on(saved(path, [*rows, added], separator), spelling, strict=False), without, slice(-1))


@given(st.lists(rows_of("1", "2"), min_size=1, max_size=4), rows_of("3"))
def test_nor_does_it_among_stored_rows_which_nothing_refuses(rows, added):
    frame = pl.DataFrame([*rows, added], schema=NAMES, orient="row")
    assert_same(encode(STUDY, frame, strict=False), encode(STUDY, frame[:-1], strict=False), slice(-1))


CLEAN = [("1", "2024-01-31", "1234", "1.5"), ("1", "2024-03-02", "1.234", "none"), ("2", "2024-02-01", "12.5", "2")]


def respelt(dates, doses):
    return [(row[0], date, dose, row[3]) for row, date, dose in zip(CLEAN, dates.split(), doses.split(), strict=True)]


BRITISH, AMERICAN = "31/01/2024 02/03/2024 01/02/2024", "1/31/2024 3/2/2024 2/1/2024"


@pytest.mark.parametrize(
    ("rows", "separator", "spelling", "refusal"),
    [
        (respelt(BRITISH, "1234 1,234 12,5"), ";", None, None),
        (respelt(BRITISH, "1,234 1.234 12.5"), ",", None, None),
        (respelt(BRITISH, "1.234 1,234 12,5"), ";", Spelling(decimal="comma"), "row 1: .* --decimal point or comma"),
        (respelt(BRITISH, "1234 1,234 12,5"), "\t", Spelling(decimal="comma"), "row 2: .* --decimal point or comma"),
        (respelt(AMERICAN, "1234 1.234 12.5"), ",", Spelling(dates="month-first"), "row 2: .* --dates day-first or"),
    ],
)
def test_a_file_gives_the_clean_result_or_asks_for_its_spelling(tmp_path, rows, separator, spelling, refusal):
    clean, path = trained_on(saved(tmp_path / "clean.csv", CLEAN)), saved(tmp_path / "saved.csv", rows, separator)
    assert clean.y[0] == 1.234
    assert_same(trained_on(path, spelling), clean)
    assert_same(encode(STUDY, tables.read_table(path, typed=False)), clean)
    if refusal:
        with pytest.raises(InputError, match=refusal):
            trained_on(path)


def test_a_spelling_that_the_column_contradicts_is_refused(tmp_path):
    with pytest.raises(InputError, match=r'"dose", data row 2: .* do not fit --decimal comma'):
        trained_on(saved(tmp_path / "t.csv", CLEAN), Spelling(decimal="comma"))


def test_so_is_one_that_the_other_columns_contradict(tmp_path):
    with pytest.raises(InputError, match="do not fit --decimal comma"):
        trained_on(saved(tmp_path / "t.csv", respelt(BRITISH, "1234 1.234 12")), Spelling(decimal="comma"))
