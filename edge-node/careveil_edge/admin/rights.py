"""A patient's rights: a copy of what the site holds, and its erasure."""

import json

import numpy as np
from apiflask import APIBlueprint
from pydantic import BaseModel
from sqlalchemy import Connection, delete, select

from careveil.contracts.advice import Decision
from careveil.contracts.care_teams import EmergencyAccess
from careveil.contracts.reports import Alert, Forecast
from careveil.errors import NotFoundError
from careveil.facts import Comparator
from careveil.roles import Role
from careveil.service.access import current_user, requires
from careveil_edge import job_queue
from careveil_edge.alerts import cases
from careveil_edge.clinic.advice.decisions import decisions_about
from careveil_edge.clinic.advice.record import PatientRecord
from careveil_edge.clinic.worklist.marks import marks_about
from careveil_edge.job_queue import JobKind
from careveil_edge.ledger import Spending, spending_of
from careveil_edge.predictions import stored
from careveil_edge.predictions.ensembles.cache import forget_rows
from careveil_edge.predictions.scoring import Scorer
from careveil_edge.records import care_teams, imports, patients
from careveil_edge.records import genomes as genome_store
from careveil_edge.records.facts import read_facts
from careveil_edge.schema import PATIENT_DATA, hosted_answers, stored_rows, stores
from careveil_edge.schema import patients as patient_table
from careveil_edge.service import Edge
from careveil_edge.studies.policy import read_policy

blueprint = APIBlueprint("rights", __name__, url_prefix="/api/v1")


class ExportedFact(BaseModel):
    concept: str
    date: str | None
    value: float | None
    category: str | None
    comparator: Comparator | None
    end: str | None
    recorded: str | None


class Export(BaseModel):
    """Everything that the edge node holds about one patient."""

    version: int = 1
    patient: str
    training: bool
    facts: list[ExportedFact]
    rows: dict[str, list[dict[str, str | None]]]
    predictions: list[Forecast]
    decisions: list[Decision]
    alerts: list[Alert]
    worklist: list[dict[str, str]]
    care_teams: list[dict[str, str]]
    emergency_accesses: list[EmergencyAccess]
    genomes: list[genome_store.ExportedGenome]
    hosted_answers: dict[str, list[list[float]]]
    """By model, what it answered each time that it was asked."""
    stored_rows: dict[str, list[list[float]]]
    """By study, as scaled for its encrypted store: the inputs, the targets, and how much each target counts."""
    privacy_spent: Spending


def export(edge: Edge, user: str, pseudonym: str) -> Export:
    with edge.database.write() as connection:
        patient = patients.survivor(connection, pseudonym)
        training = connection.scalar(select(patients.may_train(connection)).where(patient_table.c.patient == patient))
        if training is None:
            raise NotFoundError("the site holds no data about this patient")
        edge.audit.record(connection, user, "patient.export", [patient])
        facts = read_facts(connection, [patient]).sort("date", "concept")
        names = patients.pseudonyms_of(connection, patient)
        return Export(
            patient=patient,
            training=training,
            facts=[ExportedFact(**fact) for fact in facts.iter_rows(named=True)],
            rows=imports.rows_about(connection, patient),
            predictions=stored.forecasts(connection, patient),
            decisions=decisions_about(connection, PatientRecord(edge.part(Scorer), patient, facts, edge.now())),
            alerts=list(cases.read(connection, [patient], edge.now().tzinfo)[patient].alerts),
            worklist=marks_about(connection, patient),
            care_teams=care_teams.exported(connection, patient),
            emergency_accesses=care_teams.emergencies_of(connection, patient),
            genomes=genome_store.exported(connection, patient),
            hosted_answers=_hosted_answers(connection, names),
            stored_rows=_stored_rows(connection, names),
            privacy_spent=spending_of(connection, patient, read_policy(connection).limit),
        )


def _hosted_answers(connection: Connection, names: list[str]) -> dict[str, list[list[float]]]:
    found: dict[str, list[list[float]]] = {}
    for row in connection.execute(select(hosted_answers).where(hosted_answers.c.patient.in_(names))):
        found.setdefault(row.model, []).append(json.loads(row.answers))
    return found


def _stored_rows(connection: Connection, names: list[str]) -> dict[str, list[list[float]]]:
    found: dict[str, list[list[float]]] = {}
    query = select(stores.c.name, stored_rows.c.numbers).join(stored_rows).order_by(stored_rows.c.position)
    for study, numbers in connection.execute(query.where(stored_rows.c.patient.in_(names))):
        found.setdefault(study, []).append(np.frombuffer(numbers, "<f8").tolist())
    return found


def erase(edge: Edge, user: str, pseudonym: str) -> dict[str, int]:
    """Delete a patient's data from the database and its files, and return how many rows each table lost.

    The pseudonym stays, with its merges, any objection to training and what the ledger has charged it: without them,
    sending the data again would bring back a patient who had objected, or give them a new budget.
    """
    with edge.database.write() as connection:
        edge.audit.record(connection, user, "patient.erase", [pseudonym])
        patient = patients.survivor(connection, pseudonym)
        names = patients.pseudonyms_of(connection, patient)
        # Before the deletions, so that a worker that is scoring this patient either finishes first or stores nothing.
        patients.mark_withdrawn(connection, patient)
        deleted = {
            table.name: connection.execute(delete(table).where(table.c.patient.in_(names))).rowcount
            for table in edge.metadata.sorted_tables
            if table.info == PATIENT_DATA
        }
        forget_rows(connection)
        job_queue.cancel(connection, JobKind.ASK_HOSTED, names)
    edge.database.scrub()
    return deleted


class ErasedRecords(BaseModel):
    records: int
    rows: int


@blueprint.get("/patients/<pseudonym>/export")
@requires(Role.GATEWAY)
@blueprint.output(Export)
def export_patient(pseudonym: str) -> Export:
    """Everything that is held about one patient."""
    return export(Edge.current(), current_user().name, pseudonym)


@blueprint.delete("/patients/<pseudonym>")
@requires(Role.GATEWAY)
@blueprint.output(ErasedRecords)
def erase_patient(pseudonym: str) -> ErasedRecords:
    """Erase a patient's facts, table rows and predictions. Erasing again does no harm."""
    deleted = erase(Edge.current(), current_user().name, pseudonym)
    return ErasedRecords(records=deleted["records"], rows=deleted["table_rows"])
