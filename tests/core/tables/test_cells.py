import csv
import datetime
import io
import re

import numpy as np
import polars as pl
import pytest

from careveil import tables
from careveil.errors import InputError

DAYS = [(datetime.date(2024, month, day) - datetime.date(1970, 1, 1)).days for month, day in ((1, 31), (2, 3))]


def test_numbers_keep_the_bound_of_a_comparison_and_nothing_else_is_guessed():
    read = tables.numbers(pl.Series(["<0.1", "≥ 20", "\N{MINUS SIGN}3", "about 5", "inf", "?", None]))
    np.testing.assert_array_equal(read, [0.1, 20, -3, *[np.nan] * 4])
    np.testing.assert_array_equal(tables.numbers(pl.Series(["<0,1", "1,234", "1.234"])), [0.1, np.nan, 1.234])
    np.testing.assert_array_equal(tables.numbers(tables.parse_table(b"a;b\n<0,1;1\n1,234;2")["a"]), [0.1, 1.234])
    np.testing.assert_array_equal(tables.numbers(pl.Series(["5", "1,234"])), [5, np.nan])


def test_an_id_has_one_spelling_whatever_its_type():
    for column in ([12, None], [12.0, float("nan")], ["12", "n/a"], ["12.0", ""], ["12,00", "?"]):
        assert tables.ids(pl.Series(column)).to_list() == ["12", None]


@pytest.mark.parametrize(
    "dates",
    [
        ["2024-01-31", "2024-02-03"],
        ["2024-01-31 00:00:00", "2024-02-03T23:30:00+01:00"],
        ["2024/01/31", "2024/2/3"],
        ["31/01/2024", "03/02/2024"],
        ["1/31/2024", "2/3/2024"],
        ["31.01.2024", "3.2.2024"],
        ["31 Jan 2024", "3 February 2024"],
        ["31JAN2024", "03FEB2024"],
        ["Jan 31, 2024", "Feb 3, 2024"],
        [datetime.datetime(2024, 1, 31, 9), datetime.datetime(2024, 2, 3)],  # noqa: DTZ001
    ],
)
def test_dates_as_people_spell_them(dates):
    file = io.BytesIO()
    pl.DataFrame({"seen": [*dates, None]}).write_parquet(file)
    np.testing.assert_array_equal(tables.days(tables.parse_table(file.getvalue())["seen"]), [*DAYS, np.nan])


@pytest.mark.parametrize(
    ("dates", "cause"),
    [
        (["01/02/2024", "03/04/2024"], "day or month first"),
        (["31/01/2024", "01/31/2024", "01/02/2024"], "data row 3: .* day or month first"),
        (["2024-01-31", "2024-02-30"], "data row 2"),
        (["31/01/24"], "data row 1"),
    ],
)
def test_a_doubtful_date_is_refused(dates, cause):
    column = tables.parse_table("\n".join(["seen", *dates]).encode())["seen"]
    assert re.search(f'column "seen".*{cause}', tables.not_dates(column, np.isnan(tables.days(column))))


def test_a_column_is_found_however_its_name_is_spelt_unless_that_is_ambiguous():
    frame = tables.parse_table(b"Visit Date,AGE,psa,psa,t,T\n1,2,3,4,5,6\n")
    assert tables.ColumnFinder(frame).require(["visit_date", "age", "T"]) == ["Visit Date", "AGE", "T"]
    with pytest.raises(InputError, match='2 columns called "psa"'):
        tables.find_column(frame, "psa")
    with pytest.raises(InputError, match='no column "Visit Day", "bmi"; is "Visit Date" meant'):
        tables.ColumnFinder(frame).require(["Visit Day", "bmi"])
    finder = tables.ColumnFinder(["PatientID", "blood.pressure", "q11"])
    assert list(map(finder.find, ["patient_id", "Blood pressure", "q1_1"])) == ["PatientID", "blood.pressure", None]
    assert tables.find_column(tables.parse_table(b"1,2\n"), "2") == "column_2"


def test_text_stays_text_in_a_spreadsheet():
    cells = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t1", "-1", 'a,"b"']
    written = tables.to_csv(pl.DataFrame({"=name": cells, "value": [-1.5] * 7 + [float("nan")]}))
    names, values = zip(*csv.reader(io.StringIO(written)), strict=True)
    assert names == ("'=name", *(f"'{cell}" for cell in cells[:6]), "-1", 'a,"b"')
    assert values[-2:] == ("-1.5", "")
