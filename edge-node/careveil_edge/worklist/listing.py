"""A page of the worklist, from stored assessments."""

from collections import Counter
from datetime import datetime
from typing import NamedTuple, get_args

from sqlalchemy import ColumnElement, Connection, and_, func, or_, select

from careveil.clinical.reports import Concern, Standing
from careveil.clinical.worklist import CALL_FOR_CONTACT, FollowUp, Progress, Selection, Worklist
from careveil_edge.jobs.queue import Priority
from careveil_edge.jobs.tables import jobs
from careveil_edge.predictions.tables import assessments
from careveil_edge.records.patients import RESCORE, survivors
from careveil_edge.records.tables import patients
from careveil_edge.worklist.tables import caseloads, follow_ups

Condition = ColumnElement[bool]


class _Kind(NamedTuple):
    concern: str
    overdue: bool
    progress: str | None

    def matches(self, selection: Selection) -> bool:
        is_wanted = selection.concern in (None, self.concern) and selection.progress in (None, self.progress)
        return is_wanted and (self.overdue or not selection.overdue)


def page(connection: Connection, user: str, selection: Selection, now: datetime) -> Worklist:
    """Matching patients, most pressing first."""
    stands = and_(
        follow_ups.c.patient == assessments.c.patient,
        follow_ups.c.answers == assessments.c.answers,
        or_(follow_ups.c.until.is_(None), follow_ups.c.until > now.date()),
    )
    is_mine = assessments.c.patient.in_(
        select(func.coalesce(patients.c.merged_into, patients.c.patient))
        .join(caseloads, caseloads.c.patient == patients.c.patient)
        .where(caseloads.c.user == user)
    )
    scope: list[Condition] = [is_mine] if selection.mine else []
    if selection.patients is not None:
        scope.append(assessments.c.patient.in_(set(survivors(connection, selection.patients).values())))

    joined = assessments.outerjoin(follow_ups, stands)
    order = assessments.c.priority.desc(), assessments.c.patient.desc()
    # The index alone finds the page; only its rows are read.
    found = select(assessments.c.patient).select_from(joined).where(*scope, *_conditions(selection)).order_by(*order)
    names = connection.scalars(found.offset(selection.offset).limit(selection.limit)).all()
    shown = select(assessments.c.standing, is_mine.label("mine"), follow_ups).select_from(joined)
    rows = connection.execute(shown.where(assessments.c.patient.in_(names)).order_by(*order)).all()
    standings = [Standing.model_validate_json(row.standing) for row in rows]

    kinds = _count(connection, scope, stands).items()
    waiting = select(func.count()).where(jobs.c.priority == int(Priority.NOW), jobs.c.kind == RESCORE)
    return Worklist(
        patients=standings,
        total=sum(count for kind, count in kinds if kind.matches(selection)),
        counts={each: sum(count for kind, count in kinds if kind.concern == each) for each in Concern},
        overdue=sum(count for kind, count in kinds if kind.overdue),
        waiting=connection.scalars(waiting).one(),
        progress={each: sum(count for kind, count in kinds if kind.progress == each) for each in get_args(Progress)},
        follow_ups={
            row.patient: FollowUp(
                progress=row.progress, user=row.user, time=datetime.fromtimestamp(row.time, now.tzinfo), until=row.until
            )
            for row in rows
            if row.progress
        },
        mine=[standing.patient for standing, row in zip(standings, rows, strict=True) if row.mine],
    )


def _conditions(selection: Selection) -> list[Condition]:
    wanted: list[Condition] = [assessments.c.overdue] if selection.overdue else []
    if selection.concern:
        wanted.append(assessments.c.concern == selection.concern.value)
    if selection.progress == "to-contact":
        wanted += [assessments.c.concern.in_([each.value for each in CALL_FOR_CONTACT]), follow_ups.c.patient.is_(None)]
    elif selection.progress:
        wanted.append(follow_ups.c.progress == selection.progress)
    return wanted


def _count(connection: Connection, scope: list[Condition], stands: Condition) -> Counter[_Kind]:
    """Everyone from an index, and then the few who are marked: several times faster than one join of all."""

    def unmarked(concern: str, overdue: bool) -> _Kind:
        return _Kind(concern, overdue, "to-contact" if concern in CALL_FOR_CONTACT else None)

    groups = assessments.c.concern, assessments.c.overdue
    everyone = select(*groups, func.count()).where(*scope).group_by(*groups)
    kinds = Counter({unmarked(concern, overdue): count for concern, overdue, count in connection.execute(everyone)})
    marked = select(follow_ups.c.progress, *groups, func.count()).where(stands, *scope)
    for progress, concern, overdue, count in connection.execute(marked.group_by(follow_ups.c.progress, *groups)):
        kinds.update({_Kind(concern, overdue, progress): count, unmarked(concern, overdue): -count})
    return kinds
