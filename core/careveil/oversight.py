"""What a site tells its admin and its privacy officer."""

import datetime as dt
from typing import Literal

from pydantic import Field

from careveil.clinical.reports import Report

PAGE = 50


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

    @property
    def is_waiting(self) -> bool:
        return (self.state, self.decision) == ("gathering", "waiting")


class Runs(Report):
    trains: bool
    """False if the site's policy declines every run."""
    runs: list[Run]


class Variable(Report):
    label: str
    source: str
    values: str
    missing: float | None
    """For a feature: the share of this site's eligible rows that lack it."""


class Proposal(Report):
    """What a run would use and cost here."""

    run: Run
    description: str | None
    submitted_by: str
    guarantee: str
    epsilon: float | None
    aggregation: str
    least_sites: int
    colluders: int
    fingerprints: dict[str, str]
    changed_keys: list[str]
    eligible: int
    exhausted: int
    features: list[Variable]
    targets: list[Variable]
    warnings: list[str]


class Charge(Report):
    run: str
    study: str
    time: dt.datetime
    epsilon: float | None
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


class AuditEntry(Report):
    number: int
    time: dt.datetime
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
