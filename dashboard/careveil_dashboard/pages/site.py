"""The pages of the admin and the privacy officer."""

from contextlib import suppress
from datetime import UTC, datetime
from heapq import merge
from itertools import islice

from flask import Blueprint, abort, flash, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue

from careveil.contracts.care_teams import EmergencyAccesses
from careveil.contracts.oversight import (
    PAGE,
    Approval,
    AuditEntry,
    AuditPage,
    AuditQuery,
    Budget,
    Departures,
    LastCheck,
    Monitoring,
    Notices,
    PatientPseudonyms,
    Proposal,
    RecordNumber,
    Rejects,
    Run,
    Runs,
    Stores,
    Verdict,
)
from careveil.contracts.sign_ins import Access, TokenWithdrawal, WithdrawnTokens
from careveil.errors import ConflictError, InputError, NotFoundError, RefusedError, UnavailableError
from careveil.roles import Role
from careveil.service.pages.sessions import signed_in
from careveil.wording import sentence
from careveil_dashboard import wording
from careveil_dashboard.api_client import ask, from_form
from careveil_dashboard.navigation import SITE, page_number

blueprint = Blueprint("site", __name__, url_prefix="/site")

_LOGS = {"edge": "Edge node", "gateway": "Gateway"}


@blueprint.get("")
@signed_in(*SITE.roles)
def overview() -> str:
    offered, budget = ask(Runs, "GET", "site", "runs"), ask(Budget, "GET", "site", "budget")
    notices, models = ask(Notices, "GET", "site", "red-flags"), ask(Monitoring, "GET", "site", "models").models
    return render_template("site/overview.html", offered=offered, budget=budget, notices=notices, models=models)


@blueprint.get("/runs/<string(maxlength=32):run>")
@signed_in(*SITE.roles)
def proposal(run: str) -> str:
    return render_template("site/proposal.html", proposal=ask(Proposal, "GET", "site", "runs", run))


@blueprint.post("/runs/<string(maxlength=32):run>/<any(approve, decline):verdict>")
@signed_in(Role.SITE_ADMIN)
def decide(run: str, verdict: str) -> ResponseReturnValue:
    runs = from_form(Approval).runs if verdict == "approve" else None
    try:
        decided = ask(Run, "POST", "site", "runs", run, verdict, runs=runs)
        flash(f"{decided.title}: {wording.part_in(decided).lower()}.")
    except (ConflictError, RefusedError) as error:
        flash(f"Nothing was changed. {sentence(str(error))}", "warning")
    return redirect(url_for(".overview"), 303)


@blueprint.post("/models/<string(maxlength=63):name>/<int(max=2147483647):version>/adopt")
@signed_in(Role.SITE_ADMIN)
def adopt(name: str, version: int) -> ResponseReturnValue:
    try:
        ask(Monitoring, "POST", "site", "models", name, str(version), "adopt")
        flash(f"Version {version} of {name} is now in use.")
    except ConflictError as error:
        flash(f"Nothing was changed. {sentence(str(error))}", "warning")
    return redirect(url_for(".overview"), 303)


@blueprint.get("/stores")
@signed_in(*SITE.roles)
def stores() -> str:
    return render_template("site/stores.html", found=ask(Stores, "GET", "site", "stores"))


@blueprint.get("/sent")
@signed_in(*SITE.roles)
def sent() -> str:
    page, kind, study = page_number(), request.args.get("kind"), request.args.get("study") or None
    if kind and kind not in wording.KINDS:
        abort(404)
    found = ask(Departures, "GET", "site", "sent", kind=kind or None, study=study, offset=(page - 1) * PAGE)
    if study and study not in found.studies:
        abort(404)
    total = sum(traffic.messages for name, traffic in found.totals.items() if not kind or name == kind)
    return render_template("site/sent.html", found=found, kind=kind, study=study, page=page, more=total > page * PAGE)


@blueprint.get("/rejects")
@signed_in(*SITE.roles)
def rejects() -> str:
    page = page_number()
    found = ask(Rejects, "GET", "rejects", of="gateway", offset=(page - 1) * PAGE)
    return render_template("site/rejects.html", found=found, page=page, more=found.total > page * PAGE)


@blueprint.get("/tokens")
@signed_in(*SITE.roles)
def tokens() -> str:
    return render_template("site/tokens.html", access=ask(Access, "GET", "site", "tokens"))


@blueprint.post("/tokens/withdraw")
@signed_in(Role.SITE_ADMIN)
def withdraw() -> ResponseReturnValue:
    wanted = from_form(TokenWithdrawal)
    holder = ask(WithdrawnTokens, "POST", "site", "tokens", "withdraw", body=wanted).holder
    flash(f"The token of {holder} is withdrawn." if wanted.id else f"Every token and sign-in of {holder} has ended.")
    return redirect(url_for(".tokens"), 303)


@blueprint.get("/audit")
@signed_in(*SITE.roles)
def audit() -> str:
    page, log, text = page_number(), request.args.get("log", "edge"), session.get("audit", "")
    if log not in _LOGS:
        abort(404)
    checks = _last_checks()
    entries = _entries(log, AuditQuery(text=text, offset=(page - 1) * PAGE), checks)
    place = {"logs": _LOGS, "log": log, "text": text, "page": page, "more": len(entries) == PAGE}
    return render_template("site/audit.html", entries=entries, checks=checks, **place)


@blueprint.post("/audit")
@signed_in(*SITE.roles)
def narrow_audit() -> ResponseReturnValue:
    """The text waits in the cookie, since someone may well type a patient's name."""
    session["audit"] = from_form(AuditQuery).text.strip()
    return redirect(url_for(".audit", log=request.form.get("log")), 303)


@blueprint.post("/audit/verify")
@signed_in(*SITE.roles)
def verify() -> ResponseReturnValue:
    for log, label in _LOGS.items():
        try:
            verdict = ask(Verdict, "POST", "audit", "verify", of=log)
        except UnavailableError as error:
            flash(f"{label}: the log was not checked. {sentence(str(error))}", "warning")
            continue
        # The page shows a failed check until one passes.
        if not verdict.fault:
            flash(f"{label}: all {verdict.entries:,} entries are as they were written.")
    return redirect(url_for(".audit", log=request.form.get("log")), 303)


@blueprint.get("/emergencies")
@signed_in(Role.PRIVACY_OFFICER)
def emergencies() -> str:
    page = page_number()
    found = ask(EmergencyAccesses, "GET", "emergency-accesses", offset=(page - 1) * PAGE)
    return render_template("site/emergencies.html", found=found, page=page, more=found.total > page * PAGE)


@blueprint.get("/looks")
@signed_in(Role.PRIVACY_OFFICER)
def looks() -> str:
    """Both logs' entries about one patient. A later page's address has the number before which each log goes on."""
    number, checks, pseudonyms = session.get("looks", ""), _last_checks(), []
    with suppress(NotFoundError):
        if number:
            named = RecordNumber(value=number)
            pseudonyms = ask(PatientPseudonyms, "POST", "patients", "pseudonyms", of="gateway", body=named).pseudonyms
    before = {log: request.args.get(log, type=int) for log in _LOGS}
    if any(each is not None and not 1 <= each <= 2**62 for each in before.values()):
        abort(404)
    found = [
        [(log, entry) for entry in _entries(log, AuditQuery(patients=pseudonyms, before=before[log]), checks)]
        for log in (_LOGS if pseudonyms else ())
    ]
    now = datetime.now(UTC)
    shown = list(islice(merge(*found, key=lambda it: it[1].time or now, reverse=True), PAGE))
    older = before | {log: entry.number for log, entry in shown} if len(shown) == PAGE else None
    place = {"logs": _LOGS, "number": number, "pseudonyms": pseudonyms, "older": older}
    return render_template("site/looks.html", entries=shown, checks=checks, **place)


@blueprint.post("/looks")
@signed_in(Role.PRIVACY_OFFICER)
def choose_patient() -> ResponseReturnValue:
    session["looks"] = from_form(RecordNumber).value.strip()
    return redirect(url_for(".looks"), 303)


def _last_checks() -> dict[str, LastCheck]:
    """Of the logs whose services answer."""
    checks = {}
    for log in _LOGS:
        with suppress(UnavailableError):
            checks[log] = ask(LastCheck, "POST", "audit", "last-check", of=log)
    return checks


def _entries(log: str, query: AuditQuery, checks: dict[str, LastCheck]) -> list[AuditEntry]:
    try:
        return ask(AuditPage, "POST", "audit", "search", of=log, body=query).entries
    except InputError:
        # An emptied log cannot record the reading, and so refuses it. The page says why.
        if log in checks and checks[log].fault:
            return []
        raise
