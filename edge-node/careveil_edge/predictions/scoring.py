"""Keeping stored predictions in step with the facts, the models, the rules and the day."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

import polars as pl
from sqlalchemy import Connection, or_, select

from careveil.clinical.issues import Rules, read_rules
from careveil.concepts import Catalogue, read_catalogue
from careveil_edge.ensembles import hosted
from careveil_edge.ensembles.shelf import Ensembles, Shelf
from careveil_edge.jobs import queue
from careveil_edge.predictions import stored
from careveil_edge.predictions.forecasting import Scored, rows_of
from careveil_edge.predictions.standing import Entry, History, assess, concepts_read
from careveil_edge.predictions.tables import assessments
from careveil_edge.records.facts import read_facts
from careveil_edge.records.patients import RESCORE
from careveil_edge.records.tables import patients
from careveil_edge.service import Edge


@dataclass(frozen=True)
class Basis:
    """All that an assessment depends on, apart from the patient's own data."""

    now: datetime
    shelf: Shelf
    name: str


class Scorer:
    """Assesses patients. It reads the site's rules once, and a model's file only when the models change."""

    def __init__(self, edge: Edge) -> None:
        self._edge = edge
        self.catalogue: Catalogue = read_catalogue(edge.directory)
        self.rules: Rules = read_rules(edge.directory, self.catalogue)
        self._rules_text = self.rules.model_dump_json()
        self.ensembles = Ensembles(edge)

    def basis(self, connection: Connection) -> Basis:
        shelf, now = self.ensembles.current(connection), self._edge.now().replace(microsecond=0)
        name = hashlib.sha256(f"{now.date()} {shelf.stamp} {self._rules_text}".encode()).hexdigest()[:16]
        return Basis(now, shelf, name)

    def scored(self, connection: Connection, basis: Basis, facts: pl.DataFrame) -> list[Scored]:
        """One for each of `Shelf.for_patients`, if there are any facts. It asks nothing of the cloud."""
        made = []
        for ensemble in (entry.ensemble for entry in basis.shelf.for_patients if len(facts)):
            rows = rows_of(ensemble.study, facts, basis.now)
            asked = hosted.known(connection, ensemble.study, hosted.counted(ensemble), rows.owners, rows.x)
            made.append(Scored(ensemble, rows, asked, self.rules, basis.now))
        return made

    def assess(self, connection: Connection, pseudonyms: Collection[str]) -> list[stored.Assessment]:
        """New assessments of those of these patients whom the site holds. Nothing is stored."""
        basis = self.basis(connection)
        # Before the facts: should they change in between, the assessment counts as out of date.
        query = select(patients.c.patient, patients.c.revision).where(patients.c.present)
        revisions = connection.execute(query.where(patients.c.patient.in_(pseudonyms))).all()
        facts = read_facts(connection, [patient for patient, _ in revisions])
        by_study = [each.forecasts() for each in self.scored(connection, basis, facts)]
        known = histories(facts.filter(pl.col("concept").is_in(concepts_read(self.rules))))
        made = []
        for patient, revision in revisions:
            forecasts = [each[patient] for each in by_study if patient in each]
            standing = assess(patient, known.get(patient, {}), forecasts, self.rules, self.catalogue, basis.now)
            made.append(stored.Assessment(standing, forecasts, revision, basis.name))
        return made

    def rescore(self, pseudonyms: Collection[str]) -> None:
        with self._edge.database.read() as connection:
            made = self.assess(connection, pseudonyms)
        with self._edge.database.write() as connection:
            stored.replace(connection, pseudonyms, made)

    def current(self, connection: Connection, patient: str) -> stored.Assessment:
        """The stored assessment or, if the worker has yet to catch up with this patient, a new one."""
        found = stored.up_to_date(connection, patient, self.basis(connection).name)
        return found or self.assess(connection, [patient])[0]

    def request_outdated(self) -> None:
        """Ask for everyone to be rescored who was last scored on another day, or with other models or rules."""
        with self._edge.database.write() as connection:
            outdated = or_(assessments.c.basis.is_(None), assessments.c.basis != self.basis(connection).name)
            everyone = patients.outerjoin(assessments, assessments.c.patient == patients.c.patient)
            query = select(patients.c.patient).select_from(everyone).where(patients.c.present, outdated)
            queue.request(connection, RESCORE, connection.scalars(query).all(), queue.Priority.BACKGROUND)


def histories(facts: pl.DataFrame) -> dict[str, History]:
    """Each patient's facts by concept, in an order that does not depend on how they were stored."""
    found: dict[str, History] = {}
    ordered = facts.sort("date", "recorded", "value", "category").select("patient", "concept", *Entry._fields)
    for row in ordered.iter_rows():
        found.setdefault(row[0], {}).setdefault(row[1], []).append(Entry._make(row[2:]))
    return found
