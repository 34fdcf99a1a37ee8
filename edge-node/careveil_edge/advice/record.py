"""One patient's record, as the catalogue of interventions reads it."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property
from typing import Self

import polars as pl
from sqlalchemy import Connection

from careveil.clinical.days import last_day
from careveil.clinical.issues import Intervention, Obstacle
from careveil.errors import InputError
from careveil_edge.predictions.scoring import Scorer, histories
from careveil_edge.predictions.standing import Entry, History
from careveil_edge.records import patients
from careveil_edge.records.facts import read_facts
from careveil_edge.service import Edge


@dataclass(frozen=True)
class PatientRecord:
    scorer: Scorer
    patient: str
    facts: pl.DataFrame
    now: datetime

    @classmethod
    def read(cls, edge: Edge, connection: Connection, pseudonym: str) -> Self:
        patient = patients.find(connection, pseudonym)
        return cls(edge.scorer, patient, read_facts(connection, [patient]), edge.now())

    @cached_property
    def history(self) -> History:
        return histories(self.facts).get(self.patient, {})

    def intervention(self, name: str) -> Intervention:
        listed = self.scorer.rules.interventions
        if name not in listed:
            raise InputError(f"an intervention is one of {', '.join(listed)}")
        return listed[name]

    def contraindications(self, name: str) -> list[str]:
        return [words for obstacle in self.intervention(name).ruled_out_by for words in self._holds(obstacle)]

    def is_ongoing(self, name: str) -> bool:
        """A drug goes on until it is stopped, and anything else for one course at most."""
        longest = None if self.scorer.catalogue[name].kind == "medication" else self.scorer.rules.course_days
        unended = [each for each in self.history.get(name, ()) if not each.end or last_day(each.end) > self.now.date()]
        return any(self._is_within(each.date, longest) for each in unended)

    def _holds(self, obstacle: Obstacle) -> Iterator[str]:
        concept = self.scorer.catalogue[obstacle.concept]
        entries = [each for each in self.history.get(obstacle.concept, ()) if self._counts(each, obstacle)]
        if obstacle.below is None and obstacle.above is None:
            recently = f" in the last {obstacle.within_days} days" if obstacle.within_days else ""
            yield from [f"{concept.label}{recently}"] if entries else []
        elif entries and (value := entries[-1].value) is not None:
            for side, limit, sign in (("below", obstacle.below, -1), ("above", obstacle.above, 1)):
                if limit is not None and (value - limit) * sign > 0:
                    yield f"{concept.label} of {value:g}, which is {side} {limit:g} {concept.unit or ''}".strip()

    def _counts(self, entry: Entry, obstacle: Obstacle) -> bool:
        """A drug counts from its end, and anything else from its start. Where a date is vague, it counts."""
        if self.scorer.catalogue[obstacle.concept].kind == "medication":
            return self._is_within(entry.end, obstacle.within_days or 0)
        if obstacle.within_days:
            return self._is_within(entry.date, obstacle.within_days)
        return self._is_within(entry.end, 0)

    def _is_within(self, day: str | None, days: int | None) -> bool:
        latest: date | None = last_day(day) if day else None
        return latest is None or days is None or (self.now.date() - latest).days <= days
