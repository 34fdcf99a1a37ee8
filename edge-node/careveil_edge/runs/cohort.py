"""The patients of a run. They are fixed and charged once, before anything leaves, and can then only become fewer."""

import hmac
import json
import logging
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from itertools import compress
from typing import TypeVar

import numpy as np
import polars as pl
from sqlalchemy import Connection, insert, select, update
from sqlalchemy.exc import DBAPIError

from careveil.errors import ConflictError
from careveil.features import PATIENT, Matrix, encode
from careveil.federation import Participant, RunPlan
from careveil_edge.ledger import charge, unused
from careveil_edge.records.imports import pool_unnamed, serving_table
from careveil_edge.records.patients import is_unnamed, withdrawn
from careveil_edge.records.training import held_out, training_frame, willing_patients, with_a_target
from careveil_edge.schema import cohorts, findings, positions
from careveil_edge.service import Edge
from careveil_edge.stores.padded import plan_at_site
from careveil_edge.studies import offers
from careveil_edge.studies.offers import Offered
from careveil_edge.studies.policy import read_policy

log = logging.getLogger(__name__)

T = TypeVar("T")

LEFT_OUT = "some patients' data met a fault, and they alone counted as zero; the worker's log has the place"


@dataclass(frozen=True)
class RunCohort:
    """Some patients' rows, as they were read at one time."""

    edge: Edge
    plan: RunPlan
    run: str
    matrix: Matrix
    pseudonyms: list[str]
    """Whose each row is."""
    read: datetime

    @cached_property
    def patients(self) -> set[str]:
        return set(self.pseudonyms)

    @cached_property
    def participant(self) -> Participant:
        return self.participant_under(plan_at_site(self.edge, self.plan, self.run, self.has_lost_someone))

    def participant_under(self, plan: RunPlan) -> Participant:
        held = held_out(self.edge, self.pseudonyms, self.plan.study.learner.holdout)
        key = hmac.digest(self.edge.secret("input-noise"), self.run.encode(), "sha256")
        site = self.edge.uplink.membership.site if plan.by_site else ""
        return Participant(plan, self.matrix, pseudonyms=self.pseudonyms, held_out=held, noise_key=key, name=site)

    @property
    def warnings(self) -> list[str]:
        return [*self._why_no_table, *self.matrix.notes, *self.participant.warnings]

    @cached_property
    def _why_no_table(self) -> list[str]:
        with self.edge.database.read() as connection:
            table, about_table = serving_table(connection, self.plan.study)
        return [] if table else about_table

    def has_lost_someone(self, connection: Connection) -> bool:
        return not self.patients.isdisjoint(withdrawn(connection, self.read))

    def only(self, patients: Collection[str]) -> "RunCohort":
        wanted = set(patients)
        kept = np.array([name in wanted for name in self.pseudonyms], dtype=np.bool_)
        return replace(self, matrix=self.matrix.only(kept), pseudonyms=[p for p in self.pseudonyms if p in wanted])

    def noting(self, note: str) -> "RunCohort":
        return replace(self, matrix=replace(self.matrix, notes=(*self.matrix.notes, note)))


def at_fault(patients: Collection[str], work: Callable[[list[str]], object]) -> set[str]:
    """The patients on whom `work` fails by themselves, found by halving. None if it fails with no patient too."""

    def fails(some: list[str]) -> bool:
        try:
            work(some)
        except (DBAPIError, OSError):
            raise
        except Exception:
            return True
        return False

    def search(some: list[str]) -> list[str]:
        if not fails(some):
            return []
        return some if len(some) < 2 else search(some[: len(some) // 2]) + search(some[len(some) // 2 :])

    return set() if fails([]) else set(search(sorted(patients)))


def read_cohort(edge: Edge, plan: RunPlan, run: str, among: Collection[str] | None = None) -> RunCohort:
    """The rows that the run reads, of the patients `among` or of all, but of none who has just withdrawn.

    Under differential privacy, a patient whose data meets a fault is left out, alone: were others lost with them, one
    patient could move a sum by more than the noise allows for.
    """
    now, faulty = datetime.now(UTC), set[str]()

    def sparing(work: Callable[[Collection[str]], T], patients: set[str]) -> T:
        try:
            return work(patients)
        except (DBAPIError, OSError):
            raise
        except Exception:
            if not plan.private or not (found := at_fault(patients, work)):
                raise
            log.exception("run %s met a fault", run)
        faulty.update(found)
        return work(patients - found)

    def encoded(patients: Collection[str]) -> tuple[Matrix, list[str]]:
        theirs = frame.filter(pl.col(PATIENT).is_in(list(patients)))
        matrix = encode(plan.study, theirs, strict=False)
        return (matrix, theirs[PATIENT].to_list()) if plan.counts_flow else with_a_target(matrix, theirs)

    with edge.database.read() as connection:
        everyone = willing_patients(connection) if among is None else set(among)
        if plan.update and among is None:
            new = sorted(unused(connection, plan.study.name, everyone))
            everyone = set(compress(new, ~held_out(edge, new, plan.study.learner.holdout)))
        frame = sparing(lambda some: training_frame(connection, plan.study, some), everyone)
        staying = set(frame[PATIENT]).difference(withdrawn(connection, now))
    cohort = RunCohort(edge, plan, run, *sparing(encoded, staying), now)
    return cohort.noting(LEFT_OUT) if faulty else cohort


def freeze(edge: Edge, offered: Offered, eligible: RunCohort) -> RunCohort:
    """Charge the run to those who can afford it, and store them as its cohort, in one durable transaction."""
    with edge.database.write() as connection:
        edge.audit.take_turn(connection)
        if not offers.find(connection, offered.run).is_open:
            # Its place in the allowance may have gone to another run.
            raise ConflictError(f"run {offered.run} was over for this site before it was charged")
        charged = sorted(
            charge(connection, offered.run, eligible.plan, eligible.patients, read_policy(connection).limit)
        )
        pool_unnamed(connection)
        frozen = {"frozen": eligible.read.timestamp(), "patients": json.dumps(charged)}
        for table, values in ((cohorts, frozen), (positions, {}), (findings, {})):
            connection.execute(insert(table), {"run": offered.run, **values})
        edge.audit.record(
            connection, str(offered.decided_by), "run.train", charged, run=offered.run, study=offered.name
        )
    # A table without ids cannot be replaced from now on, but may have been since it was read.
    if len(charged) == len(eligible.patients) and not any(map(is_unnamed, charged)):
        return eligible
    return read_cohort(edge, eligible.plan, offered.run, charged)


def remaining(edge: Edge, run: str) -> list[str] | None:
    """Those of the frozen cohort, if there is one, who have not withdrawn. Withdrawal is for the whole run."""
    with edge.database.write() as connection:
        stored = connection.execute(select(cohorts).where(cohorts.c.run == run).with_for_update()).one_or_none()
        if stored is None:
            return None
        gone = withdrawn(connection, datetime.fromtimestamp(stored.frozen, UTC))
        patients = [patient for patient in json.loads(stored.patients) if patient not in gone]
        connection.execute(update(cohorts).where(cohorts.c.run == run).values(patients=json.dumps(patients)))
    return patients
