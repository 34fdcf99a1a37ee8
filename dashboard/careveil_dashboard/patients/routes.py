import math
from typing import Any
from urllib.parse import quote

from flask import Blueprint, abort, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue

from careveil.clinical.reports import Concern, PatientList, Timeline
from careveil.roles import Role
from careveil.service.access import current_user
from careveil_dashboard.patients import identities
from careveil_dashboard.patients.chart import Chart
from careveil_dashboard.service import Dashboard
from careveil_dashboard.sign_in.sessions import signed_in

blueprint = Blueprint("patients", __name__)

PAGE = 25
LONGEST_SEARCH = 100
_MOST_MATCHES = 50
_SELECTIONS: dict[str | None, dict[str, Any]] = {
    None: {},
    "overdue": {"overdue": True},
    **{concern.value: {"concern": concern} for concern in Concern},
}


@blueprint.get("/")
@signed_in(Role.CLINICIAN)
def worklist() -> ResponseReturnValue:
    show, page = request.args.get("show"), request.args.get("page", 1, type=int)
    if show not in _SELECTIONS or not 1 <= page <= 10**6:
        abort(404)
    found = _list(**_SELECTIONS[show], offset=(page - 1) * PAGE, limit=PAGE)
    pages = max(math.ceil(found.total / PAGE), 1)
    if page > pages:
        return redirect(url_for(".worklist", show=show, page=pages))
    named = identities.look_up([standing.patient for standing in found.patients])
    first = (page - 1) * PAGE + 1
    return render_template("worklist.html", found=found, named=named, show=show, page=page, pages=pages, first=first)


@blueprint.post("/search")
@signed_in(Role.CLINICIAN)
def search() -> ResponseReturnValue:
    """The text waits in the encrypted cookie: it stays out of the URL, and the browser's Back still works."""
    session["search"] = " ".join(request.form.get("text", "").split())[:LONGEST_SEARCH]
    return redirect(url_for(".matches"), 303)


@blueprint.get("/search")
@signed_in(Role.CLINICIAN)
def matches() -> ResponseReturnValue:
    if not (text := session.get("search")):
        return redirect(url_for(".worklist"))
    named = identities.search(text)
    found = _list(patients=list(named), limit=_MOST_MATCHES)
    return render_template("worklist.html", found=found, named=named, text=text, cut=len(named) >= _MOST_MATCHES)


@blueprint.get("/patients/<string(maxlength=64):pseudonym>")
@signed_in(Role.CLINICIAN)
def patient(pseudonym: str) -> str:
    path = f"/api/v1/patients/{quote(pseudonym, safe='')}/timeline"
    timeline = Timeline.model_validate_json(Dashboard.current().edge.call("GET", path, current_user().token).content)
    named = identities.look_up([timeline.standing.patient])
    return render_template("patient.html", timeline=timeline, named=named, chart=Chart.of(timeline))


def _list(**selection: Any) -> PatientList:
    answer = Dashboard.current().edge.call("POST", "/api/v1/patients/search", current_user().token, json=selection)
    return PatientList.model_validate_json(answer.content)
