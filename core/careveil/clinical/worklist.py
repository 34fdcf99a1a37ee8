"""Whom to contact, and what the clinicians have done about it. Patients are pseudonyms here."""

import datetime as dt
import hashlib
from typing import Literal

from pydantic import ConfigDict, Field

from careveil.clinical.reports import Concern, PatientList, Report, Standing

CALL_FOR_CONTACT = (Concern.RED_FLAG, Concern.WORSE, Concern.EXPECTED)
LONGEST_SNOOZE_DAYS = 90

Progress = Literal["to-contact", "contacted", "snoozed"]


def answers_digest(standing: Standing) -> str:
    """Changes whenever the patient's latest answer on any issue does, and not with the day or the models."""
    latest = sorted((each.issue, each.latest.date, each.latest.value) for each in standing.findings if each.latest)
    return hashlib.sha256(repr(latest).encode()).hexdigest()[:16]


class Selection(Report):
    concern: Concern | None = None
    overdue: bool = False
    progress: Progress | None = None
    mine: bool = False
    """Only the caller's own patients, in the counts too."""
    patients: list[str] | None = Field(default=None, max_length=1000)
    """Only these pseudonyms, in the counts too."""
    offset: int = Field(default=0, ge=0, le=10**9)
    limit: int = Field(default=25, ge=1, le=200)


class NewFollowUp(Report):
    model_config = ConfigDict(extra="forbid")

    progress: Progress
    """`to-contact` takes back a contact or a snooze."""
    answers: str = Field(max_length=16)
    """The digest of the answers that the clinician saw. Any others bring the patient back to the list."""
    days: int = Field(default=7, ge=1, le=LONGEST_SNOOZE_DAYS)
    """Of a snooze."""


class FollowUp(Report):
    """A contact or a snooze that still stands."""

    progress: Progress
    user: str
    time: dt.datetime
    until: dt.date | None
    """The day on which a snoozed patient is back."""


class Ownership(Report):
    mine: bool


class Worklist(PatientList):
    progress: dict[Progress, int]
    follow_ups: dict[str, FollowUp]
    mine: list[str]
    """Those on this page who are the caller's own."""
