"""What the edge node tells the dashboard and the gateway about a patient. Patients are pseudonyms here."""

import datetime as dt
from calendar import monthrange
from datetime import date
from enum import StrEnum
from typing import Literal

from pydantic import Field

from careveil.clinical.issues import Issue
from careveil.contracts import Report
from careveil.facts import Comparator


class Interval(Report):
    """Where nine outcomes in ten fall."""

    low: float
    high: float
    basis: Literal["site", "consortium"] = "site"
    """`site`: conformal, from this site's held-out patients. `consortium`: a rough one, from the federated run's own
    error, for a site that has too few."""


class Doubt(StrEnum):
    """Why a prediction needs an expert's review."""

    UNUSUAL = "unusual"
    DISAGREEMENT = "disagreement"
    UNSTABLE = "unstable"

    @property
    def words(self) -> str:
        return {
            Doubt.UNUSUAL: "This record is unlike those that the models learnt from.",
            Doubt.DISAGREEMENT: "The models disagree about this patient.",
            Doubt.UNSTABLE: "The network's answer is unusually unsteady for this patient.",
        }[self]


class Prediction(Report):
    """One target at one horizon."""

    target: str
    label: str
    concept: str | None
    unit: str | None
    kind: Literal["value", "probability", "class"]
    value: float | None
    """The number or the probability. A model whose scores have no scale gives a class alone."""
    category: str | None
    """The predicted class, or what the probability is of."""
    horizon_days: int
    date: dt.date
    """The day that it is about."""
    baseline: float | None
    """The value if nothing changes, which is what a model has to beat."""
    interval: Interval | None = None
    """For a value."""
    problem_probability: float | None = None
    """For a value whose issue has a threshold: the chance of being past it, by the site's held-out errors."""
    calibrated: bool = False
    """The weights, and the probability or interval, were fitted on this site's held-out patients."""
    weights: dict[str, float] = Field(default_factory=dict)
    """Each model's part in the prediction, by the model's id. They add up to 1."""
    needs_review: bool = False
    doubts: list[Doubt] = Field(default_factory=list)


class Withheld(Report):
    reason: Literal["dead", "outside_cohort", "stale", "sparse", "no_model", "untrained", "failed"]
    message: str


class Forecast(Report):
    """What the models of one study say together about one patient, or why they say nothing."""

    model: str
    """The id of the first of them: the federated model, if there is one."""
    study: str
    title: str
    as_of: dt.datetime
    index_date: dt.date | None
    """The day from which the horizons count."""
    predictions: list[Prediction] = Field(default_factory=list)
    withheld: Withheld | None = None
    clipped: list[str] = Field(default_factory=list)
    """Features that lay outside the study's range, and were moved to its edge."""
    imputed: list[str] = Field(default_factory=list)
    """Features that were not known, and were filled in."""


AlertKind = Literal["red-flag", "new", "worse", "severe", "predicted"]
Ending = Literal["contacted", "improved", "corrected", "died", "reported", "history"]
Progress = Literal["to-contact", "contacted", "snoozed"]
ContactOutcome = Literal["advice", "appointment", "referral", "urgent-care", "no-action", "not-reached"]


class Alert(Report):
    """A reason to contact a patient. It stays open until something closes it, however much time passes."""

    id: int | None = Field(default=None, exclude=True)
    issue: str
    label: str
    kind: AlertKind
    date: str | None = None
    """Of the answer that opened it or, for a predicted problem, that the prediction starts from."""
    value: float | None = None
    reference: float | None = None
    """The score before: at the last contact if it is worse than that, or else at the last answer."""
    predicted: float | None = None
    horizon_days: int | None = None
    opened: dt.datetime
    closed: dt.datetime | None = None
    ending: Ending | None = None
    """`corrected` includes withdrawn. `reported`: a predicted problem came true, and has an alert of its own.
    `history`: an old red flag was the latest answer only until more old answers were loaded."""
    follow_up: int | None = None
    """The id of the contact that closed it, or of the snooze that it has had."""

    @property
    def concern(self) -> "Concern":
        return {"red-flag": Concern.RED_FLAG, "predicted": Concern.EXPECTED}.get(self.kind, Concern.WORSE)

    @property
    def since(self) -> str:
        """The day from which the patient has waited."""
        return self.date if self.date and self.kind != "predicted" else self.opened.date().isoformat()


class FollowUp(Report):
    """A contact or a snooze."""

    id: int
    progress: Progress
    outcome: ContactOutcome | None = None
    user: str
    time: dt.datetime
    until: dt.date | None
    """The day on which a snoozed patient is back."""
    undone_by: str | None = None
    undone: dt.datetime | None = None


class Forecasts(Report):
    patient: str
    as_of: dt.datetime
    forecasts: list[Forecast]
    alerts: list[Alert] = Field(default_factory=list)
    """The open ones, most pressing first. Those from answers need no model."""


class Concern(StrEnum):
    """Why a patient may need attention, most pressing first."""

    RED_FLAG = "red-flag"
    """One that nobody has dealt with."""
    WORSE = "worse"
    """An open alert for a problem that is new, worse or severe."""
    EXPECTED = "expected"
    """A problem is predicted."""
    ONGOING = "ongoing"
    """A problem with no open alert."""
    NONE = "none"
    UNKNOWN = "unknown"
    """No recent answers to judge by."""
    DEAD = "dead"


class Observation(Report):
    date: str
    """ISO text, as precise as the source was."""
    value: float
    comparator: Comparator | None = None


class Finding(Report):
    """Where a patient stands on one issue."""

    issue: str
    label: str
    concern: Concern
    latest: Observation | None
    previous: Observation | None
    predicted: Prediction | None
    """The first prediction that is a problem, or else the nearest."""
    out_of: float | None = None
    """The highest score of its scale."""


class Standing(Report):
    """One line of the patient list."""

    patient: str
    as_of: dt.datetime
    concern: Concern
    priority: float
    """The list's order, highest first. It has no clinical unit."""
    findings: list[Finding]
    """Most pressing first."""
    diagnoses: list[str]
    birth_year: int | None
    sex: str | None
    died: str | None
    last_answered: str | None
    overdue: bool
    alerts: list[Alert] = Field(default_factory=list)
    """The open ones, most pressing first."""
    follow_up: FollowUp | None = None
    """The contact or snooze that stands."""
    attempt: FollowUp | None = None
    """The last call about an open alert, if it did not reach the patient."""
    marks: int = 0
    """Grows with each contact, snooze and undoing, so that a page can tell that it is out of date."""

    @property
    def since(self) -> str | None:
        """The day from which the patient has waited with their most pressing concern. A lesser one may be older."""
        return min((alert.since for alert in self.alerts if alert.concern == self.concern), default=None)


class PatientList(Report):
    patients: list[Standing]
    total: int
    """How many match, on all pages."""
    counts: dict[Concern, int]
    overdue: int
    waiting: int
    """Patients whose new data the worker has yet to score."""


class Series(Report):
    """An issue's past and predicted values."""

    name: str
    issue: Issue
    range: tuple[float, float]
    observed: list[Observation]
    predicted: list[Prediction]


class Event(Report):
    """A diagnosis or a treatment."""

    label: str
    kind: str
    start: str | None
    end: str | None


class Result(Report):
    """The latest value of a measurement or a finding."""

    label: str
    date: str | None
    value: float | str
    comparator: Comparator | None
    unit: str | None


class Readings(Report):
    """What a wearable device measured, as the mean of each week, which is dated by its last reading."""

    label: str
    unit: str | None
    weeks: list[Observation]


class Timeline(Report):
    standing: Standing
    training: bool
    """False if the patient has opted out of training."""
    series: list[Series]
    events: list[Event]
    results: list[Result]
    wearables: list[Readings] = Field(default_factory=list)
    forecasts: list[Forecast]


def first_day(text: str) -> date:
    """The earliest day that `2020`, `2020-03` or `2020-03-04` can mean. For sorting and drawing, never for show."""
    return date.fromisoformat(f"{text}-01-01"[:10])


def last_day(text: str) -> date:
    """The latest day that it can mean."""
    first = first_day(f"{text}-12" if len(text) == 4 else text)
    return first if len(text) == 10 else first.replace(day=monthrange(first.year, first.month)[1])
