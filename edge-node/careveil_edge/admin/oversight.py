"""Runs, the budget, what has left and the audit log, for the admin and the privacy officer."""

import math
from contextlib import suppress
from typing import Literal

from apiflask import APIBlueprint
from pydantic import Field
from sqlalchemy import func, select, true

from careveil.contracts.oversight import (
    PAGE,
    Approval,
    Budget,
    Charge,
    Departures,
    Message,
    Monitoring,
    Paging,
    Proposal,
    Run,
    Runs,
    Spent,
    StudyVariable,
    Traffic,
)
from careveil.errors import InputError, NotFoundError, UnavailableError
from careveil.roles import OVERSEERS, Role
from careveil.service import audit_routes
from careveil.service.access import current_user, requires
from careveil.study import Feature, Study, Target
from careveil_edge.cloud_client.record import MESSAGES, Kind, list_sent
from careveil_edge.ledger import list_charges, spending_of_all
from careveil_edge.model_list import health
from careveil_edge.models import adopt
from careveil_edge.runs.progress import list_runs
from careveil_edge.runs.review import described, review
from careveil_edge.schema import sent
from careveil_edge.service import Edge
from careveil_edge.studies import offers
from careveil_edge.studies.allowance import allowances
from careveil_edge.studies.policy import read_policy

blueprint = APIBlueprint("oversight", __name__, url_prefix="/api/v1")
blueprint.register_blueprint(audit_routes.blueprint)

# The views about runs import the learners when first called, which spares every start of the edge node that time.


class SentQuery(Paging):
    kind: Kind | None = None
    study: str | None = Field(default=None, max_length=63)


@blueprint.get("/site/runs")
@requires(*OVERSEERS)
@blueprint.output(Runs)
def runs() -> Runs:
    """Every run that the site was offered, newest first."""

    return offered_runs(Edge.current())


@blueprint.get("/site/runs/<run>")
@requires(*OVERSEERS)
@blueprint.output(Proposal)
def proposal(run: str) -> Proposal:
    """What a run would use and cost here."""

    return proposal_of(Edge.current(), run, current_user().name)


@blueprint.post("/site/runs/<run>/<any(approve, decline):verdict>")
@requires(Role.SITE_ADMIN)
@blueprint.input(Approval, location="query")
@blueprint.output(Run)
def decide(run: str, verdict: Literal["approve", "decline"], query_data: Approval) -> Run:
    """Approve or decline a run. If the cloud is down, the worker tells it later."""
    from careveil_edge.runs.news import sync_offers
    from careveil_edge.studies import approval

    edge = Edge.current()
    find_run(edge, run)
    with suppress(UnavailableError):
        sync_offers(edge)  # The run may have ended since the worker last heard of it.
    if verdict == "approve":
        approval.approve(edge, run, current_user().name, query_data.runs)
    else:
        approval.decline(edge, run, current_user().name)
    with suppress(UnavailableError):
        sync_offers(edge)
    return find_run(edge, run)


@blueprint.get("/site/models")
@requires(*OVERSEERS)
@blueprint.output(Monitoring)
def monitoring() -> Monitoring:
    """Whether each federated model's accuracy or inputs have drifted here, and any version that was passed over."""
    with Edge.current().database.read() as connection:
        return Monitoring(models=health(connection))


@blueprint.post("/site/models/<name>/<int(max=2147483647):version>/adopt")
@requires(Role.SITE_ADMIN)
@blueprint.output(Monitoring)
def adopt_version(name: str, version: int) -> Monitoring:
    """Use a version that the site has passed over."""
    adopt(Edge.current(), name, version, current_user().name)
    with Edge.current().database.read() as connection:
        return Monitoring(models=health(connection))


@blueprint.get("/site/budget")
@requires(*OVERSEERS)
@blueprint.output(Budget)
def budget() -> Budget:
    """What each run cost in privacy, and how much patients have spent."""
    with Edge.current().database.read() as connection:
        limit = read_policy(connection).limit
        return Budget(
            limit_epsilon=limit.epsilon,
            limit_delta=limit.delta,
            spent=[Spent(**vars(amount), patients=count) for amount, count in spending_of_all(connection, limit)],
            charges=[Charge(**vars(charge)) for charge in reversed(list_charges(connection))],
            allowances=allowances(connection),
        )


@blueprint.get("/site/sent")
@requires(*OVERSEERS)
@blueprint.input(SentQuery, location="query")
@blueprint.output(Departures)
def departures(query_data: SentQuery) -> Departures:
    """The messages that have left the site."""
    study = query_data.study
    with Edge.current().database.read() as connection:
        of_study = true() if study is None else sent.c.study == study
        sums = select(sent.c.kind, MESSAGES, func.sum(sent.c.size)).where(of_study).group_by(sent.c.kind)
        totals = connection.execute(sums).all()
        studies = connection.scalars(select(sent.c.study).where(sent.c.study.is_not(None)).distinct()).all()
        messages = list_sent(connection, study=study, kind=query_data.kind, limit=PAGE, offset=query_data.offset)
    return Departures(
        totals={kind: Traffic(messages=count, size=size) for kind, count, size in totals},
        studies=sorted(studies),
        messages=[Message(**vars(m) | {"epsilon": None if math.isinf(m.epsilon) else m.epsilon}) for m in messages],
    )


def offered_runs(edge: Edge) -> Runs:
    with edge.database.read() as connection:
        offered = {each.run: each for each in offers.list_offers(connection)}
        runs, trains = list_runs(connection), read_policy(connection).train
    return Runs(
        trains=trains,
        runs=[
            Run(
                **vars(run),
                took_part=run.charge is not None,
                title=_title(offered[run.run]),
                rounds=None if run.round is None else len(offered[run.run].plan.rounds),
            )
            for run in runs
            if run.run in offered
        ],
    )


def find_run(edge: Edge, run: str) -> Run:
    """By its id alone: a study's name could stand for a newer run than the one that the admin has read."""
    for each in offered_runs(edge).runs:
        if each.run == run:
            return each
    raise NotFoundError("no such run was offered to this site")


def proposal_of(edge: Edge, run: str, user: str) -> Proposal:
    listed = find_run(edge, run)
    with edge.database.read() as connection:
        offered = offers.find(connection, run)
    found = review(edge, offered, user)
    study = found.study
    criteria = f"It includes patients for whom {'; '.join(study.criteria_in_words)}." if study.cohort.include else None
    genome = study.genome.description if study.genome else None
    return Proposal(
        **vars(found)
        | {"run": listed.model_copy(update={"rounds": found.rounds})}
        | {"warnings": found.warnings or listed.warnings},
        description=" ".join(filter(None, [study.description, criteria, genome])) or None,
        aggregation=study.privacy.aggregation,
        colluders=study.privacy.colluders,
        audience=study.audience,
        features=[_variable(study, name, each, found.missing.get(name)) for name, each in study.features.items()],
        targets=[_variable(study, name, each, None) for name, each in study.targets.items()],
    )


def _title(offered: offers.Offered) -> str:
    try:
        return offered.study.title or offered.name
    except InputError:
        return "A study that this version cannot read"


def _variable(study: Study, name: str, variable: Feature | Target, missing: float | None) -> StudyVariable:
    source, values = described(study, name, variable)
    return StudyVariable(label=variable.label or name, source=source, values=values, missing=missing)
