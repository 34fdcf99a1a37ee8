"""A page of the worklist, from stored assessments."""

from collections import Counter
from datetime import datetime
from typing import Any, get_args

from sqlalchemy import ColumnElement, Connection, and_, case, func, literal_column, or_, select

from careveil.clinical.reports import Concern, Standing
from careveil.clinical.worklist import CALL_FOR_CONTACT, FollowUp, Progress, Selection, Worklist
from careveil_edge.jobs.queue import Priority
from careveil_edge.jobs.tables import jobs
from careveil_edge.predictions.tables import assessments
from careveil_edge.records.patients import RESCORE, survivors
from careveil_edge.records.tables import patients
from careveil_edge.worklist.tables import caseloads, follow_ups


def page(connection: Connection, user: str, selection: Selection, now: datetime) -> Worklist:
    """Matching patients, most pressing first. The counts are of all the site's patients, or of all the user's."""
    stands = and_(
        follow_ups.c.patient == assessments.c.patient,
        follow_ups.c.answers == assessments.c.answers,
        or_(follow_ups.c.until.is_(None), follow_ups.c.until > now.date()),
    )
    joined = assessments.outerjoin(follow_ups, stands)
    calls = assessments.c.concern.in_([concern.value for concern in CALL_FOR_CONTACT])
    progress = func.coalesce(follow_ups.c.progress, case((calls, "to-contact")))
    own = (
        select(func.coalesce(patients.c.merged_into, patients.c.patient))
        .join(caseloads, caseloads.c.patient == patients.c.patient)
        .where(caseloads.c.user == user)
    )
    is_mine = assessments.c.patient.in_(own)
    scope: list[ColumnElement[bool]] = [is_mine] if selection.mine else []
    wanted = list(scope)
    if selection.concern:
        wanted.append(assessments.c.concern == selection.concern.value)
    if selection.overdue:
        wanted.append(assessments.c.overdue)
    if selection.progress:
        wanted.append(progress == selection.progress)
    if selection.patients is not None:
        wanted.append(assessments.c.patient.in_(set(survivors(connection, selection.patients).values())))

    order = assessments.c.priority.desc(), assessments.c.patient.desc()
    # The index alone finds the page; only its rows are read.
    found = select(assessments.c.patient).select_from(joined).where(*wanted).order_by(*order)
    names = connection.scalars(found.offset(selection.offset).limit(selection.limit)).all()
    shown = select(assessments.c.standing, is_mine.label("mine"), follow_ups).select_from(joined)
    rows = connection.execute(shown.where(assessments.c.patient.in_(names)).order_by(*order)).all()
    standings = [Standing.model_validate_json(row.standing) for row in rows]

    groups = assessments.c.concern, assessments.c.overdue
    grouped = select(*groups, progress.label("stage"), func.count()).select_from(joined).where(*scope)
    counts: Counter[Any] = Counter()
    for concern, overdue, stage, count in connection.execute(grouped.group_by(*groups, literal_column("stage"))):
        counts.update({concern: count, stage: count, "overdue": count * overdue})
    waiting = select(func.count()).where(jobs.c.priority == int(Priority.NOW), jobs.c.kind == RESCORE)
    return Worklist(
        patients=standings,
        total=connection.scalars(select(func.count()).select_from(joined).where(*wanted)).one(),
        counts={concern: counts[concern.value] for concern in Concern},
        overdue=counts["overdue"],
        waiting=connection.scalars(waiting).one(),
        progress={stage: counts[stage] for stage in get_args(Progress)},
        follow_ups={
            row.patient: FollowUp(
                progress=row.progress, user=row.user, time=datetime.fromtimestamp(row.time, now.tzinfo), until=row.until
            )
            for row in rows
            if row.progress
        },
        mine=[standing.patient for standing, row in zip(standings, rows, strict=True) if row.mine],
    )
