"""Columns that look like identifiers."""

import re

import polars as pl

from careveil.tables.cells import texts

_PERSON = r"(patient|pat|pt|subject|subj|usubj|participant|person|case|record|rand|respondent|nhs)"
_NUMBER = r"(id|identifier|no|nr|num|number|code|key)"
_PATIENT_ID = re.compile(rf"id|pid|mrn|patient|subject|participant|pseudonym|{_PERSON}_?{_NUMBER}")
_IDENTIFYING = re.compile(
    r"(^|_)(id|identifier|uuid|guid|mrn|ssn|barcode|accession|passport|surname|initials|e_?mail|(tele)?phone|address"
    r"|street|zip(code)?|post(al)?_?code|dob|birth_?(date|day)|date_of_birth)(_|$)"
    r"|^((first|last|full|given|family|middle|patient)_?)?name$|^unnamed_0$|^row_?names?$"
)


def words(name: str) -> str:
    """`PatientID` and `patient id` as `patient_id`."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).strip("_").lower()


def is_named_like_id(name: str) -> bool:
    return _PATIENT_ID.fullmatch(words(name)) is not None


def patient_id(frame: pl.DataFrame) -> str | None:
    """The column that is named like a patient's id. Of several, the coarsest, which keeps most rows together."""
    named = [column for column in frame if is_named_like_id(column.name)]
    counts = {column.name: texts(column).n_unique() for column in named}
    return min((name for name, count in counts.items() if count > 2), key=counts.__getitem__, default=None)


def looks_identifying(column: pl.Series, patients: int) -> bool:
    """By its name, or as whole numbers, one to a row or a patient, that are serial or long, and not round."""
    if _IDENTIFYING.search(words(column.name)) or is_named_like_id(column.name):
        return True
    if not column.dtype.is_integer():
        return False
    values = column.drop_nulls().unique().sort()
    one_each = any(0.95 * count <= len(values) <= count for count in (column.count(), patients))
    if len(values) < 10 or not one_each or (values % 100 == 0).all():
        return False
    return bool(values[-1] - values[0] < 1.2 * len(values) or values[len(values) // 2] >= 100_000)
