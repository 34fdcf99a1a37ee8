"""Recording that a patient was contacted or snoozed, or is a clinician's own."""

from datetime import timedelta

from sqlalchemy import Connection, delete, insert, select

from careveil.clinical.reports import Concern
from careveil.clinical.worklist import NewFollowUp, answers_digest
from careveil.errors import ConflictError
from careveil_edge.records import patients
from careveil_edge.service import Edge
from careveil_edge.worklist.tables import caseloads, follow_ups


def follow_up(edge: Edge, user: str, pseudonym: str, new: NewFollowUp) -> None:
    """Refuses to take a patient off the list for answers that the clinician has not seen, or to snooze a red flag."""
    with edge.database.read() as connection:
        standing = edge.scorer.current(connection, patients.find(connection, pseudonym)).standing
    if new.progress != "to-contact" and new.answers != answers_digest(standing):
        raise ConflictError("the patient has newer answers than the ones that you saw; read those first")
    if new.progress == "snoozed" and standing.concern == Concern.RED_FLAG:
        raise ConflictError("a red flag cannot be snoozed; contact the patient")
    now = edge.now()
    until = now.date() + timedelta(days=new.days) if new.progress == "snoozed" else None
    with edge.database.write() as connection:
        edge.audit.record(connection, user, f"worklist.{new.progress}", [standing.patient])
        patient = patients.find(connection, standing.patient)
        connection.execute(delete(follow_ups).where(follow_ups.c.patient == patient))
        if new.progress != "to-contact":
            row = {"patient": patient, "answers": new.answers, "progress": new.progress, "user": user}
            connection.execute(insert(follow_ups), row | {"time": now.timestamp(), "until": until})


def set_mine(edge: Edge, user: str, pseudonym: str, *, mine: bool) -> None:
    with edge.database.write() as connection:
        edge.audit.record(connection, user, "worklist.add" if mine else "worklist.remove", [pseudonym])
        patient = patients.find(connection, pseudonym)
        names = patients.pseudonyms_of(connection, patient)
        connection.execute(delete(caseloads).where(caseloads.c.user == user, caseloads.c.patient.in_(names)))
        if mine:
            connection.execute(insert(caseloads), {"user": user, "patient": patient})


def marks_about(connection: Connection, patient: str) -> list[dict[str, str]]:
    """All that the worklist holds about one patient, for their export."""
    names = patients.pseudonyms_of(connection, patient)
    return [
        {name: str(value) for name, value in row.items() if value is not None}
        for table in (follow_ups, caseloads)
        for row in connection.execute(select(table).where(table.c.patient.in_(names))).mappings()
    ]
