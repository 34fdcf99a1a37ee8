"""What the edge node tells the dashboard and the gateway about a patient. Patients are pseudonyms here."""

import datetime as dt
from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, ConfigDict

from careveil.clinical.issues import Issue
from careveil.facts import Comparator


class Report(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True)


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
    weights: dict[str, float] = {}
    """Each model's part in the prediction, by the model's id. They add up to 1."""
    needs_review: bool = False
    doubts: list[Doubt] = []


class Withheld(Report):
    reason: Literal["dead", "outside_cohort", "stale", "sparse", "no_model"]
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
    predictions: list[Prediction] = []
    withheld: Withheld | None = None
    clipped: list[str] = []
    """Features that lay outside the study's range, and were moved to its edge."""
    imputed: list[str] = []
    """Features that were not known, and were filled in."""


class Forecasts(Report):
    patient: str
    as_of: dt.datetime
    forecasts: list[Forecast]


class Concern(StrEnum):
    """Why a patient may need attention, most pressing first."""

    RED_FLAG = "red-flag"
    WORSE = "worse"
    """A problem that is new, or clearly worse, since the visit before, and was reported lately."""
    ONGOING = "ongoing"
    EXPECTED = "expected"
    """No problem now, but one is predicted."""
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
    wearables: list[Readings] = []
    forecasts: list[Forecast]
