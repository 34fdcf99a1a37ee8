"""Whom to contact, and what the clinicians have done about it. Patients are pseudonyms here."""

import datetime as dt
import hashlib

from pydantic import ConfigDict, Field

from careveil.clinical.issues import Issue
from careveil.contracts import Report
from careveil.contracts.reports import Alert, Concern, ContactOutcome, FollowUp, PatientList, Progress, Standing

_LONGEST_SNOOZE_DAYS = 90


def answers_digest(standing: Standing) -> str:
    """Changes whenever the patient's latest answer on any issue, their open alerts or their marks do."""
    latest = sorted((each.issue, each.latest.date, each.latest.value) for each in standing.findings if each.latest)
    alerts = sorted(repr((each.issue, each.kind, each.date, each.value)) for each in standing.alerts)
    return hashlib.sha256(repr((latest, alerts, standing.marks)).encode()).hexdigest()[:16]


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
    """The digest of what the clinician saw. A mark is refused if there is anything newer."""
    outcome: ContactOutcome | None = None
    """Of a contact. After `not-reached` the alerts stay open."""
    days: int = Field(default=7, ge=1, le=_LONGEST_SNOOZE_DAYS)
    """Of a snooze."""


class Ownership(Report):
    mine: bool


class AlertRule(Report):
    """The figures of the hospital's rule that hold for every issue."""

    history_days: int
    clear_change: float
    likely: float


class AlertHistory(Report):
    """All of a patient's alerts, contacts and snoozes, oldest first."""

    alerts: list[Alert]
    follow_ups: list[FollowUp]
    rule: AlertRule
    issues: list[Issue]
    """Those that can open an alert."""


class Worklist(PatientList):
    today: dt.date
    rule: AlertRule
    progress: dict[Progress, int]
    follow_ups: dict[str, FollowUp]
    mine: list[str]
    """Those on this page who are the caller's own."""
