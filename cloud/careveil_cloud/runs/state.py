"""A run as it is stored, and the one way to change it."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import Connection, bindparam, insert, select, update

from careveil.aggregation import SumTerms
from careveil.contracts.cloud import Standing, State
from careveil.errors import NotFoundError
from careveil.federation import RunPlan
from careveil.field_docs import describe_fields
from careveil.learners.plans import plan_for
from careveil.study import Study
from careveil.wire.federation_pb2 import Task
from careveil_cloud.changes import Change
from careveil_cloud.schema import events, members, progress, runs
from careveil_cloud.service import Cloud

_MONTH = 31 * 86400


class Options(BaseModel):
    """How a run is carried out. None of it changes what a site approves."""

    model_config = ConfigDict(frozen=True, extra="forbid", json_schema_extra=describe_fields)

    version: Literal[1] = 1
    gather_seconds: float = Field(default=86400, ge=0, le=_MONTH)
    """How long to wait for every invited site's decision. After that the run starts once enough have accepted."""
    round_seconds: float = Field(default=120, gt=0, le=_MONTH)
    """How long a site has to answer before the run goes on without it."""
    patience_seconds: float = Field(default=3600, ge=0, le=_MONTH)
    """How long to wait for a site that the run cannot go on without."""
    promote: bool = True
    """Whether sites use the new model at once."""


@dataclass(frozen=True)
class RunMember:
    run_key: bytes | None
    """From when it accepts."""
    standing: Standing
    misses: int
    asked: int
    answered: int


@dataclass(frozen=True)
class RunSnapshot:
    """A run at one moment."""

    id: str
    study_json: str
    options_json: str
    base_version: int | None
    is_update: bool
    version: int
    state: State
    step: int
    deadline: float | None
    overdue: int
    task_bytes: bytes | None
    coordinator: bytes | None
    members: dict[str, RunMember]

    @property
    def plan(self) -> RunPlan:
        return plan_of(self.study_json, self.is_update)

    @cached_property
    def options(self) -> Options:
        return Options.model_validate_json(self.options_json)

    @cached_property
    def task(self) -> Task:
        return Task.FromString(self.task_bytes or b"")

    @property
    def awaited(self) -> list[str]:
        """The sites that owe an answer to this step."""
        return [site for site, member in self.members.items() if member.answered < member.asked == self.step]

    def standing(self, *standings: Standing) -> list[str]:
        return [site for site, member in self.members.items() if member.standing in standings]

    def terms(self, number: int, roster: Iterable[str], length: int) -> SumTerms:
        keys = {site: self.members[site].run_key or b"" for site in roster}
        # An abandoned sum uses up its number, so there is never a second attempt under it.
        return SumTerms(self.plan.study.privacy.aggregation, self.id, number, 0, keys, length)


class OvertakenError(Exception):
    """Another thread or replica changed the run first."""


_RUN = (
    select(
        *runs.c["id", "study", "options", "base_version", "is_update"],
        *progress.c["version", "state", "step", "deadline", "overdue", "task", "coordinator"],
    )
    .join_from(runs, progress)
    .where(runs.c.id == bindparam("run_id"))
)
_MEMBERS = select(*members.c["site", "run_key", "standing", "misses", "asked", "answered"]).where(
    members.c.run == bindparam("run_id")
)
_SWAP = update(progress).where(progress.c.run == bindparam("run_id"), progress.c.version == bindparam("seen"))


@lru_cache(maxsize=256)
def plan_of(study_json: str, update: bool = False) -> RunPlan:
    return plan_for(Study.model_validate_json(study_json), update=update)


def topic(run_id: str) -> str:
    return f"run:{run_id}"


def read_run(connection: Connection, run_id: str) -> RunSnapshot:
    row = connection.execute(_RUN, {"run_id": run_id}).one_or_none()
    if row is None:
        raise NotFoundError(f"there is no run {run_id}")
    listed = sorted(connection.execute(_MEMBERS, {"run_id": run_id}), key=lambda member: member.site)
    return RunSnapshot(*row, members={site: RunMember(*rest) for site, *rest in listed})  # type: ignore[misc]


@contextmanager
def swap(cloud: Cloud, run: RunSnapshot, **values: Any) -> Iterator[Change]:
    """A transaction that sets `values` in the run's progress, provided that nothing changed since `run` was read."""
    with cloud.changes.write() as change:
        swapped = {"run_id": run.id, "seen": run.version, "version": run.version + 1, **values}
        if not change.connection.execute(_SWAP, swapped).rowcount:
            raise OvertakenError
        yield change
        change.announce(topic(run.id))


def set_standing(
    connection: Connection, run: RunSnapshot, sites: Iterable[str], standing: Standing, **values: Any
) -> None:
    chosen = (members.c.run == run.id) & members.c.site.in_(sites)
    connection.execute(update(members).where(chosen).values(standing=standing, **values))


def report(connection: Connection, run_id: str, text: str) -> None:
    connection.execute(insert(events), {"run": run_id, "time": time.time(), "text": text})
