"""What the cloud tells researchers about its sites, runs and models."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, with_config

from careveil.contracts import Report
from careveil.wire.protocol import Serving

State = Literal["gathering", "running", "finished", "failed", "cancelled"]
Standing = Literal["invited", "accepted", "declined", "lost", "absent"]
"""A lost site is back in the next round after it calls again. An absent one was too late, or was lost too often."""


@with_config(Report.model_config)
@dataclass(frozen=True)
class Site:
    name: str
    fingerprint: str
    enrolled: datetime
    revoked: bool
    seen: datetime | None
    """When its worker last called, to within a minute."""


class Sites(Report):
    sites: list[Site]
    cloud_key: str
    """The fingerprint of the key with which the cloud signs."""


class RunEvent(BaseModel):
    time: datetime
    text: str


class RunSummary(BaseModel):
    run: str
    study: str
    state: State
    stage: str
    round: int
    submitted: datetime
    submitted_by: str
    ended: datetime | None
    reason: str
    model_version: int | None


class RunStatus(RunSummary):
    rounds: int
    """The most that the study plans."""
    epsilon: float | None
    sites: dict[str, Standing]
    waiting_for: list[str]
    events: list[RunEvent]
    results: dict[str, Any] | None

    @property
    def where(self) -> str:
        """Where it stands, and whom it waits for."""
        waiting = f", waiting for {', '.join(self.waiting_for)}" if self.waiting_for else ""
        if self.state == "running":
            return f"{self.stage}, round {self.round} of at most {self.rounds}{waiting}"
        return f"gathering approvals{waiting}" if self.state == "gathering" else self.state


class RunRecord(Report):
    """What a finished run released, and how it was made. A report holds nothing else, apart from the model."""

    run: str | None
    """None for a simulation."""
    study: dict[str, Any]
    """With the keys of a study file."""
    learner: str
    sites: list[str]
    """Those that contributed."""
    rounds: int
    epsilon: float | None
    guarantee: str
    ended: datetime | None
    model_version: int | None
    results: dict[str, Any]


@dataclass(frozen=True)
class Version:
    name: str
    version: int
    serving: Serving
    is_current: bool
    sha256: str
    created: datetime
    provenance: dict[str, Any]
    site: str | None
    """The one site that the model is offered to, if not to all."""
    has_surrogates: bool


@dataclass(frozen=True)
class Published:
    name: str
    version: int
    quota: int
    revealed_after: int | None
    """How many queries give away its weights, if it is linear."""


@dataclass(frozen=True)
class Use:
    site: str
    used: int
    quota: int
