"""Why a prediction is what it is, what could help, and what the clinician decided. Patients are pseudonyms here."""

import datetime as dt
from enum import StrEnum
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from careveil.contracts import Report
from careveil.contracts.reports import Interval, Prediction

ModelSource = Literal["federated", "hosted", "encrypted", "local"]

_CAUTION = (
    "These figures show what went together in past patients with similar scores. They are no proof of benefit: "
    "sicker patients get more treatment."
)


class Reason(Report):
    """One feature's Shapley value."""

    feature: str
    label: str
    value: float | str | None
    """A number in `unit`, a category, or yes or no. If `imputed`, the estimate that stood in for it."""
    unit: str | None
    typical: float | None
    """The average patient's, for a number."""
    imputed: bool
    effect: float
    """How far it moves the prediction from the typical one: in the target's unit, or as a probability."""


class Opinion(Report):
    """What one of the combined models says."""

    model: str
    source: ModelSource
    weight: float
    value: float
    method: Literal["exact", "sampled", "surrogate"]
    """How its Shapley values were found."""
    dropout_sd: float | None = None
    """For a network: the deviation of its answer under Monte Carlo dropout."""


class Explanation(Report):
    """`typical`, the reasons' effects and `unexplained` add up to the prediction's value."""

    study: str
    prediction: Prediction
    typical: float
    """The prediction for the average patient."""
    reasons: list[Reason]
    """Largest effect first."""
    unexplained: float
    """What a hosted model adds that its surrogate does not capture."""
    opinions: list[Opinion]


class Explanations(Report):
    patient: str
    as_of: dt.datetime
    explanations: list[Explanation]


class Association(Report):
    """How this site's patients fared with an intervention against without, adjusted for all other features."""

    difference: float
    low: float
    high: float
    """A 90% confidence interval. If it holds 0, the site's data do not tell which way the difference lies."""
    patients: int
    """How many had it."""


class Effect(Report):
    """One prediction as it is, and with some interventions begun today."""

    study: str
    issue: str
    without: Prediction
    value: float
    interval: Interval | None
    benefit: float
    """The change, positive if it is for the better."""
    association: Association | None = None
    """For one intervention, if at least 10 of the site's patients had it."""
    borne_out: bool = False
    """The site's own patients differed the same way, by more than chance. Otherwise the change may be only noise.

    For a pair, most of its change comes from interventions of which that is true.
    """


class Choice(StrEnum):
    ACCEPT = "accept"
    DECLINE = "decline"
    DEFER = "defer"


class Ground(StrEnum):
    """The reason for a decision. There is no free text, which could name the patient."""

    CLINICAL_NEED = "clinical-need"
    PATIENT_REQUEST = "patient-request"
    PREVENTION = "prevention"
    PATIENT_DECLINES = "patient-declines"
    NOT_INDICATED = "not-indicated"
    CONTRAINDICATED = "contraindicated"
    ALREADY_RECEIVING = "already-receiving"
    NOT_AVAILABLE = "not-available"
    DISCUSS_FIRST = "discuss-first"
    AWAITING_RESULTS = "awaiting-results"
    AFTER_TREATMENT = "after-treatment"


GROUNDS: dict[Choice, dict[Ground, str]] = {
    Choice.ACCEPT: {
        Ground.CLINICAL_NEED: "Clinical need",
        Ground.PATIENT_REQUEST: "The patient asks for it",
        Ground.PREVENTION: "To prevent a problem",
    },
    Choice.DECLINE: {
        Ground.PATIENT_DECLINES: "The patient does not want it",
        Ground.NOT_INDICATED: "Not indicated",
        Ground.CONTRAINDICATED: "Contraindicated",
        Ground.ALREADY_RECEIVING: "Already receiving it",
        Ground.NOT_AVAILABLE: "Not available here",
    },
    Choice.DEFER: {
        Ground.DISCUSS_FIRST: "To discuss with the patient first",
        Ground.AWAITING_RESULTS: "Waiting for results",
        Ground.AFTER_TREATMENT: "After the present treatment",
    },
}
"""The reasons that go with each choice, in words."""

InterventionOutcome = Literal["started", "completed", "stopped", "not-started"]


class NewDecision(Report):
    model_config = ConfigDict(extra="forbid")

    intervention: str = Field(max_length=64)
    choice: Choice
    reason: Ground

    @model_validator(mode="after")
    def _reason_suits_choice(self) -> Self:
        if self.reason not in GROUNDS[self.choice]:
            raise ValueError(f"the reason to {self.choice} is one of {', '.join(GROUNDS[self.choice])}")
        return self


class NewOutcome(Report):
    model_config = ConfigDict(extra="forbid")

    outcome: InterventionOutcome


class Course(Report):
    """An issue's score on the day of a decision, and the latest since."""

    issue: str
    label: str
    before: float
    after: float | None
    after_date: str | None
    benefit: float | None
    """The change, positive if it is for the better."""


class Decision(Report):
    id: str
    intervention: str
    label: str
    choice: Choice
    reason: Ground
    reason_label: str
    user: str
    decided: dt.datetime
    outcome: InterventionOutcome | None
    """What a clinician has said became of an accepted intervention."""
    outcome_date: dt.date | None
    started: dt.date | None
    """The day on which a clinician said that it had started."""
    courses: list[Course]
    """For each issue that the intervention addresses and the patient had a score for."""


class Decisions(Report):
    patient: str
    decisions: list[Decision]
    """Newest first."""


class Check(Report):
    """One of an intervention's rules, held against a patient's record."""

    rule: str
    rules_out: bool
    """Otherwise it is a caution."""
    found: str | None
    """What in the record meets it, in words."""
    source: str | None
    unconfirmed: str | None
    """What of it has not been checked against a source."""


class Option(Report):
    """An intervention of the catalogue, as it stands for one patient."""

    name: str
    label: str
    contraindications: list[str]
    """What in the record rules it out, in words."""
    cautions: list[str]
    """What in the record calls for care, drugs that could not be identified included."""
    checks: list[Check]
    not_checked: str | None
    source: str | None
    """The guideline that recommends it."""
    unconfirmed: str | None
    ongoing: bool
    simulated: bool
    """Whether any of the patient's predictions takes it into account."""
    counted: bool = False
    """Those predictions all count it already, from an earlier course, so they cannot tell what another would do."""
    decision: Decision | None
    """The latest, while it still stands."""


class Scenario(Report):
    """One intervention or a pair."""

    interventions: list[Option]
    issues: list[str]
    """The labels of the issues that it addresses: in a suggestion, of those that the patient has or may get."""
    effects: list[Effect]
    """On those issues, at each horizon. Empty if no model takes it into account, or it is ruled out, ongoing or
    counted."""
    benefit: float | None
    """The sum over the issues of the nearest horizon's benefit, as a share of the scale."""
    borne_out_benefit: float = 0
    """The part of it that is borne out. Scenarios are ranked by this, and then by `benefit`."""


class Advice(Report):
    patient: str
    as_of: dt.datetime
    alone: list[Scenario]
    """Best first. Those that are decided or ongoing come later, and those that are ruled out last."""
    pairs: list[Scenario]
    options: list[Option]
    """All that the catalogue lists for the issues that this patient has scores for: the choices for a what-if."""
    caution: str = _CAUTION


class WhatIf(Report):
    model_config = ConfigDict(extra="forbid")

    interventions: list[Annotated[str, Field(max_length=64)]] = Field(min_length=1, max_length=12)
