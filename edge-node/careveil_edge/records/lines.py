"""How a record's facts are stored: a line of tab-separated text each.

The database can join millions of such lines, and Polars can parse them, without making a Python object for any.
"""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from careveil.contracts.reports import first_day
from careveil.errors import InputError
from careveil.facts import Fact

if TYPE_CHECKING:
    import polars as pl

_COLUMNS = ("concept", "date", "value", "category", "comparator", "end", "recorded")


def write_lines(facts: Sequence[Fact]) -> str:
    """Raises `InputError` unless `read_lines` would give these very facts back."""
    return "".join(
        [
            f"{_concept(fact.concept)}\t{_date(fact.date)}\t{_value(fact.value)}\t{fact.comparator or ''}"
            f"\t{_date(fact.end)}\t{_date(fact.recorded)}\n"
            for fact in facts
        ]
    )


def read_lines(texts: Sequence[tuple[str, str]]) -> "pl.DataFrame":
    """One row a fact, from pairs of a pseudonym and that patient's lines."""
    import numpy as np
    import polars as pl  # Only reading needs it, and a command that only writes starts sooner without.

    schema = {name: pl.Float64 if name == "value" else pl.String for name in _COLUMNS}
    joined = "".join(text for _, text in texts).encode()
    frame = pl.read_csv(joined, has_header=False, separator="\t", quote_char=None, schema=schema, raise_if_empty=False)
    owners = pl.Series("patient", [patient for patient, _ in texts], pl.String)
    counts = [text.count("\n") for _, text in texts]
    return frame.insert_column(0, owners.gather(np.repeat(np.arange(len(texts)), counts)))


@lru_cache(maxsize=2**16)
def _date(text: str | None) -> str:
    try:
        if text is None or (len(text) in (4, 7, 10) and first_day(text).isoformat().startswith(text)):
            return text or ""
    except ValueError:
        pass
    raise InputError("a date is a year, a month or a day, written as in 2020, 2020-03 and 2020-03-04")


@lru_cache(maxsize=2**12)
def _concept(name: str) -> str:
    if not re.fullmatch(r"[\w.-]{1,64}", name, re.ASCII):
        raise InputError("a concept's name has up to 64 letters, digits, dots, hyphens and underscores")
    return name


def _value(value: float | str | None) -> str:
    """The cells of the number and of the category."""
    if value is None:
        return "\t"
    if isinstance(value, str):
        if len(value) <= 64 and value.isprintable():
            return f"\t{value}"
    elif math.isfinite(value):
        return f"{value}\t"
    raise InputError("a fact's value is a finite number, or a category of up to 64 printable characters")
