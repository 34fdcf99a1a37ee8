"""Stored assessments: writing them, and reading one or a page of them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, Connection, delete, func, insert, select

from careveil.clinical.reports import Concern, Forecast, PatientList, Standing
from careveil_edge.jobs.queue import Priority
from careveil_edge.jobs.tables import jobs
from careveil_edge.predictions.tables import assessments
from careveil_edge.records.patients import RESCORE
from careveil_edge.records.tables import patients

_FORECASTS = TypeAdapter(list[Forecast])


@dataclass(frozen=True)
class Assessment:
    standing: Standing
    forecasts: list[Forecast]
    revision: int
    basis: str


def replace(connection: Connection, pseudonyms: Collection[str], made: Sequence[Assessment]) -> None:
    """Store what was made of these patients, and drop the assessments of any whom the site no longer holds.

    An assessment of data that has changed since it was read is not stored, so none outlives an erasure.
    """
    query = select(patients.c.patient, patients.c.revision).where(
        patients.c.patient.in_(pseudonyms), patients.c.present
    )
    revisions = dict(connection.execute(query.order_by(patients.c.patient).with_for_update()).all())
    rows = [
        {
            **each.standing.model_dump(include={"patient", "concern", "overdue", "priority"}, mode="json"),
            "revision": each.revision,
            "basis": each.basis,
            "standing": each.standing.model_dump_json(),
            "forecasts": _FORECASTS.dump_json(each.forecasts).decode(),
        }
        for each in made
        if revisions.get(each.standing.patient) == each.revision
    ]
    dropped = [*(row["patient"] for row in rows), *(set(pseudonyms) - revisions.keys())]
    connection.execute(delete(assessments).where(assessments.c.patient.in_(dropped)))
    if rows:
        connection.execute(insert(assessments), rows)


def up_to_date(connection: Connection, patient: str, basis: str) -> Assessment | None:
    revision = select(patients.c.revision).where(patients.c.patient == patient).scalar_subquery()
    wanted = (assessments.c.patient == patient, assessments.c.basis == basis, assessments.c.revision == revision)
    if row := connection.execute(select(assessments).where(*wanted)).one_or_none():
        standing = Standing.model_validate_json(row.standing)
        return Assessment(standing, _FORECASTS.validate_json(row.forecasts), row.revision, basis)
    return None


def forecasts(connection: Connection, patient: str) -> list[Forecast]:
    """As stored, however old."""
    text = connection.scalar(select(assessments.c.forecasts).where(assessments.c.patient == patient))
    return _FORECASTS.validate_json(text or "[]")


def page(
    connection: Connection,
    *,
    concern: Concern | None,
    overdue: bool,
    among: Collection[str] | None,
    offset: int,
    limit: int,
) -> PatientList:
    """Matching patients, most pressing first. The counts are of all the site's patients."""
    wanted: list[ColumnElement[bool]] = []
    if concern:
        wanted.append(assessments.c.concern == concern.value)
    if overdue:
        wanted.append(assessments.c.overdue)
    if among is not None:
        wanted.append(assessments.c.patient.in_(among))
    order = assessments.c.priority.desc(), assessments.c.patient.desc()
    # The index alone finds the page; only its rows are read.
    names = select(assessments.c.patient).where(*wanted).order_by(*order).offset(offset).limit(limit)
    texts = connection.scalars(select(assessments.c.standing).where(assessments.c.patient.in_(names)).order_by(*order))
    standings = [Standing.model_validate_json(text) for text in texts]
    groups = assessments.c.concern, assessments.c.overdue
    counted = connection.execute(select(*groups, func.count()).group_by(*groups)).all()
    waiting = select(func.count()).where(jobs.c.priority == int(Priority.NOW), jobs.c.kind == RESCORE)
    return PatientList(
        patients=standings,
        total=connection.scalars(select(func.count()).select_from(assessments).where(*wanted)).one(),
        counts={each: sum(count for name, _, count in counted if name == each) for each in Concern},
        overdue=sum(count for _, late, count in counted if late),
        waiting=connection.scalars(waiting).one(),
    )
