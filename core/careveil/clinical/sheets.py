"""A questionnaire that was filled in on paper."""

import datetime as dt

from pydantic import ConfigDict, Field

from careveil.clinical.reports import Report


class Sheet(Report):
    model_config = ConfigDict(extra="forbid")

    patient: str = Field(pattern="^[0-9a-f]{32}$")
    """The pseudonym."""
    instrument: str = Field(max_length=40)
    date: dt.date
    """The day on which the patient filled it in."""
    answers: dict[int, int] | None = Field(max_length=100)
    """By item number. Null withdraws the sheet."""


class Scores(Report):
    scores: dict[str, float]
