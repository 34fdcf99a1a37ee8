from typing import Any

from apiflask import APIBlueprint
from flask import Response, request
from pydantic import Base64Bytes, BaseModel, ConfigDict

from careveil.contracts import trust
from careveil.contracts.cloud import RunRecord, RunStatus, RunSummary
from careveil.field_docs import describe_fields
from careveil.roles import Role
from careveil.service.access import current_user, requires
from careveil.study import parse_study, study_from
from careveil.wire.federation_pb2 import Decision, RunRequest, Turn
from careveil_cloud.runs import polls, status, submission
from careveil_cloud.runs.state import Options
from careveil_cloud.service import Cloud
from careveil_cloud.sites.enrolment import note_call
from careveil_cloud.sites.guard import answer, current_site, from_site, from_site_repeatable

blueprint = APIBlueprint("runs", __name__, url_prefix="/api/v1")


class Submission(BaseModel):
    model_config = ConfigDict(extra="forbid", json_schema_extra=describe_fields)

    study: str | dict[str, Any]
    """The text of the study file, or an object with its keys."""
    sites: list[str] = []
    """Left out: all that are enrolled."""
    options: Options = Options()
    from_current: bool = False
    """Start from the study's current model."""
    model: Base64Bytes | None = None
    """For the learner `validate`, a model's file, in place of one in the registry. The sites get it."""


class RunList(BaseModel):
    runs: list[RunSummary]


@blueprint.post("/runs")
@requires(Role.RESEARCHER)
@blueprint.input(Submission, arg_name="asked")
@blueprint.output(RunStatus, status_code=201)
def submit(asked: Submission) -> RunStatus:
    """Offer a run of a study to sites."""
    cloud, user = Cloud.current(), current_user().name
    study = parse_study(asked.study) if isinstance(asked.study, str) else study_from(asked.study)
    run = submission.submit(
        cloud, study, user, sites=asked.sites, options=asked.options, from_current=asked.from_current, model=asked.model
    )
    return status.status(cloud, run)


@blueprint.get("/runs")
@requires(Role.RESEARCHER)
@blueprint.output(RunList)
def list_runs() -> RunList:
    """Every run, newest first."""
    with Cloud.current().database.read() as connection:
        return RunList(runs=status.list_runs(connection))


@blueprint.get("/runs/<run>")
@requires(Role.RESEARCHER)
@blueprint.output(RunStatus)
def run_status(run: str) -> RunStatus:
    """Where a run stands, what has happened in it, and its results."""
    return status.status(Cloud.current(), run)


@blueprint.get("/runs/<run>/record")
@requires(Role.RESEARCHER)
@blueprint.output(RunRecord)
def record(run: str) -> RunRecord:
    """What a finished run released, with its study and its guarantee."""
    return status.record(Cloud.current(), run)


@blueprint.get("/runs/<run>/report")
@requires(Role.RESEARCHER)
def report(run: str) -> Response:
    """A finished run's report, as one HTML file."""
    from careveil.api.report import render

    page = render(status.findings(Cloud.current(), run))
    # Its scripts run, but not as the cloud's own.
    policy = "sandbox allow-scripts allow-downloads; frame-ancestors 'none'"
    return Response(page, content_type="text/html; charset=utf-8", headers={"Content-Security-Policy": policy})


@blueprint.post("/runs/<run>/start")
@requires(Role.RESEARCHER)
@blueprint.output(RunStatus)
def start(run: str) -> RunStatus:
    """Stop waiting for sites that have not decided."""
    run = status.status(Cloud.current(), run).run
    submission.start_now(Cloud.current(), run, current_user().name)
    return status.status(Cloud.current(), run)


@blueprint.post("/runs/<run>/cancellation")
@requires(Role.RESEARCHER)
@blueprint.output(RunStatus)
def cancel(run: str) -> RunStatus:
    """End a run without a model."""
    run = status.status(Cloud.current(), run).run
    submission.cancel(Cloud.current(), run, current_user().name)
    return status.status(Cloud.current(), run)


@blueprint.get("/news")
@from_site
def news() -> Response:
    """The site's `News`. With `?after=REVISION`, it waits a while for something newer."""
    cloud, site, after = Cloud.current(), current_site(), request.args.get("after", type=int)
    if after is not None:
        note_call(cloud, site)
    return answer(polls.news(cloud, site, after))


@blueprint.get("/offers/<run>")
@from_site
def offer(run: str) -> Response:
    """The `Offer` of a run, open or ended."""
    return answer(polls.offer(Cloud.current(), current_site(), run))


@blueprint.post("/offers/<run>/decision")
@from_site
def decide(run: str) -> Response:
    """A `Decision`, answered with the `Offer` as it then stands."""
    polls.decide(Cloud.current(), current_site(), run, trust.parse(Decision, request.get_data()))
    return offer(run)


@blueprint.post("/offers/<run>/exchange")
@from_site_repeatable
def exchange(run: str) -> Response:
    """A `Turn`, answered with an `Instruction` once there is one. A step takes one answer from each site."""
    return answer(polls.exchange(Cloud.current(), current_site(), run, trust.parse(Turn, request.get_data())))


@blueprint.post("/offers")
@from_site
def ask_for_run() -> Response:
    """A `RunRequest`, answered with the `Offer` of a new run that starts from the study's current model."""
    return offer(submission.run_again(Cloud.current(), trust.parse(RunRequest, request.get_data()), current_site()))
