"""What a site tells its admin and its privacy officer."""

import datetime as dt
from typing import Annotated, Literal

from pydantic import Field

from careveil.contracts import Report
from careveil.wire.protocol import OPEN

PAGE = 50
MOST_RUNS = 1000


class Run(Report):
    run: str
    study: str
    title: str
    received: dt.datetime
    state: str
    decision: str
    decided_by: str | None
    reason: str
    round: int | None
    """How many planned rounds the site has used, while it takes part."""
    rounds: int | None
    warnings: list[str]
    update: bool
    """It takes only patients whom the study has not used."""
    took_part: bool
    """Whether its patients were charged, which comes before anything leaves for the run."""

    @property
    def is_open(self) -> bool:
        """Whether the site is in it, or could still join it."""
        return self.state in OPEN and self.decision != "declined"

    @property
    def is_waiting(self) -> bool:
        return (self.state, self.decision) == ("gathering", "waiting")


class Runs(Report):
    trains: bool
    """False if the site's policy declines every run."""
    runs: list[Run]


class ModelHealth(Report):
    """How a model in use fares on this site's patients."""

    name: str
    version: int
    passed_over: int | None
    """The cloud's newer version, if it is clearly worse on this site's held-out patients."""
    checked: dt.datetime | None = None
    since: dt.datetime | None = None
    """When the patients were recorded with whom today's are compared."""
    input_drift: list[str] | None = None
    accuracy_drift: list[str] | None = None
    """Both are None if too few patients tell."""


class Monitoring(Report):
    models: list[ModelHealth]


class StudyVariable(Report):
    label: str
    source: str
    values: str
    missing: float | None
    """For a feature: the share of this site's eligible rows that lack it."""


class Price(Report):
    """A run's effect on the budget of the patients who would be in it. Every epsilon is at the limit's `delta`."""

    limit: float
    delta: float
    alone: float | None
    """The run by itself. None without differential privacy."""
    spent: float
    """The most that any of them has spent so far."""
    afterwards: float | None
    """The most that any of them would have spent."""


class Approval(Report):
    runs: int = Field(default=1, ge=1, le=MOST_RUNS)
    """The allowance: how many runs of the study the approval covers, this one included."""


class Allowance(Report):
    """What the admin has allowed one study to spend."""

    study: str
    admin: str
    runs: int
    used: int
    epsilon: float | None
    """The most that those runs cost a patient together, at the limit's delta. None without differential privacy."""


class Proposal(Report):
    """What a run would use and cost here, or what it did cost once the site has taken part."""

    run: Run
    description: str | None
    submitted_by: str
    guarantee: str
    epsilon: float | None
    aggregation: str
    least_sites: int
    colluders: int
    audience: str
    """Who gets the model, as a sentence."""
    fingerprints: dict[str, str]
    changed_keys: list[str]
    unseen_keys: list[str]
    eligible: int | None
    """None if the site took no part, or a restore has lost who did."""
    exhausted: int | None
    price: Price | None
    """While the run is still to be charged."""
    features: list[StudyVariable]
    targets: list[StudyVariable]
    warnings: list[str]


class Charge(Report):
    run: str
    study: str
    time: dt.datetime
    epsilon: float | None
    delta: float
    patients: int | None
    left_out: int


class Spent(Report):
    epsilon: float
    unbounded: bool
    patients: int


class Budget(Report):
    limit_epsilon: float
    limit_delta: float
    spent: list[Spent]
    """Highest first."""
    charges: list[Charge]
    allowances: list[Allowance]


class Message(Report):
    first: dt.datetime
    kind: str
    study: str | None
    size: int
    epsilon: float | None
    """What a contribution's whole run costs. None without differential privacy."""
    times: int
    sha256: str
    route: str


class Traffic(Report):
    messages: int
    size: int


class Departures(Report):
    """All that has left the site: its totals by kind, and a page of the messages, newest first."""

    totals: dict[str, Traffic]
    """Of the study, if one was asked for."""
    studies: list[str]
    """All for which anything has left."""
    messages: list[Message]


class Paging(Report):
    offset: int = Field(default=0, ge=0, le=10**9)


class Reject(Report):
    time: dt.datetime
    sender: str
    position: str
    reason: str


class Rejects(Report):
    total: int
    rejects: list[Reject]
    """A page of them, newest first."""


class AuditQuery(Paging):
    text: str = Field(default="", max_length=100)
    """Only entries that hold this: a user, an action or a pseudonym."""
    patients: list[Annotated[str, Field(min_length=1, max_length=64)]] = Field(default_factory=list, max_length=500)
    """Only entries that list any of these pseudonyms."""
    before: int | None = Field(default=None, ge=1, le=2**62)
    """Only entries with a lower number."""


class RecordNumber(Report):
    value: str = Field(min_length=1, max_length=200)


class PatientPseudonyms(Report):
    pseudonyms: list[str]
    """The patient's present one, and then those of the records that were merged into it."""


class AuditEntry(Report):
    number: int
    intact: bool
    """False if it is not as it was written, or the entry before it is gone. Nothing in it can then be trusted."""
    time: dt.datetime | None
    """None if the entry cannot be read."""
    user: str
    action: str
    patients: list[str]
    detail: dict[str, str | int | float | None]


class AuditPage(Report):
    entries: list[AuditEntry]


class Verdict(Report):
    entries: int
    """How many are as they were written, counted from the first."""
    fault: str | None


class LastCheck(Report):
    """What is known of the log without checking it all again."""

    time: dt.datetime | None
    """Of the last check of the whole chain. None if there was none, or the fault was seen only just now."""
    fault: str | None


class Upload(Report):
    """One that was asked of the site's worker."""

    state: Literal["running", "finished", "failed"]
    started: dt.datetime
    started_by: str
    notes: list[str]
    """What was wrong with the data, or why it failed."""


class Training(Report):
    state: Literal["running", "finished", "failed"]
    started: dt.datetime
    started_by: str
    steps: int
    model: str | None
    notes: list[str]
    """How it had to adapt, or why there is no model."""


class Store(Report):
    study: str
    rows: int = 0
    patients: int = 0
    cloud: Literal["whole", "incomplete", "unknown"]
    """Whether the cloud has exactly these rows."""
    size: int | None = None
    upload: Upload | None = None
    training: Training | None = None


class Stores(Report):
    stores: list[Store]
    used: int | None
    """Bytes, padded stores included. Like `quota`, None if the cloud does not answer."""
    quota: int | None
    erasure_pending: bool


class Notices(Report):
    """How the site tells of a red flag."""

    channels: list[str]
    failing: list[str]

    @property
    def warning(self) -> str | None:
        if not self.channels:
            return (
                "no address is set for red flags, so one is seen only when a clinician opens the list; "
                "set `email` or `webhook` under [edge.red_flags] in settings.toml"
            )
        if self.failing:
            return f"notices of a red flag fail to go out by {' and '.join(self.failing)}; the worker's log says why"
        return None
