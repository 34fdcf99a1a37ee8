import logging
import secrets
from dataclasses import astuple

from flask import Blueprint, abort, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue

from careveil.errors import UnavailableError
from careveil.service.access import public
from careveil.service.provider import Provider
from careveil.service.tokens import SignInError
from careveil_dashboard.service import Dashboard
from careveil_dashboard.sign_in import grants, sessions

log = logging.getLogger(__name__)

blueprint = Blueprint("sign_in", __name__)


@blueprint.get("/sign-in")
@public
def form() -> str:
    return _page(request.args.get("notice"))


@blueprint.post("/sign-in")
@public
def sign_in() -> ResponseReturnValue:
    token = request.form.get("token", "").rpartition("#")[2].strip()
    try:
        user = Dashboard.current().tokens.check(token)
    except SignInError:
        session.update(token=None, refresh=None)
        return redirect(url_for(".form", notice="refused"), 303)
    return redirect(sessions.begin(user), 303)


@blueprint.get("/sign-in/provider")
@public
def to_provider() -> ResponseReturnValue:
    attempt = grants.Attempt.new()
    try:
        address = grants.sign_in_address(_provider(), attempt, _address_of(".callback"))
    except UnavailableError as error:
        return _failed(error, "no-provider")
    session["attempt"] = astuple(attempt)
    return redirect(address, 303)


@blueprint.get("/sign-in/callback")
@public
def callback() -> ResponseReturnValue:
    provider, kept = _provider(), session.pop("attempt", None)
    attempt, state = kept and grants.Attempt(*kept), request.args.get("state", "")
    try:
        if not attempt or not secrets.compare_digest(state.encode(), attempt.state.encode()):
            raise SignInError("this browser did not begin the sign-in that it came back from")
        grant = grants.redeem(provider, attempt, request.args.get("code", ""), _address_of(".callback"))
        user = Dashboard.current().tokens.check(grant.access_token)
    except SignInError as error:
        return _failed(error, "unfinished")
    except UnavailableError as error:
        return _failed(error, "no-provider")
    destination = sessions.begin(user, grant.refresh_token)
    session["from_provider"] = True
    return redirect(destination, 303)


@blueprint.post("/sign-out")
@public
def sign_out() -> ResponseReturnValue:
    ended, provider = dict(session), Dashboard.current().tokens.provider
    session.clear()
    if provider is None or not ended.get("from_provider"):
        return redirect(url_for(".signed_out"), 303)
    try:
        return redirect(grants.sign_out_address(provider, ended.get("refresh"), _address_of(".signed_out")), 303)
    except SignInError:
        return redirect(grants.sign_out_address(provider, None, _address_of(".signed_out")), 303)
    except UnavailableError as error:
        return _failed(error, "half-out")


@blueprint.get("/signed-out")
@public
def signed_out() -> str:
    return _page("signed-out")


def _page(notice: str | None) -> str:
    tokens = Dashboard.current().tokens
    return render_template("sign_in.html", notice=notice, provider=tokens.provider, links=tokens.issues_to_users)


def _provider() -> Provider:
    return Dashboard.current().tokens.provider or abort(404)


def _address_of(endpoint: str) -> str:
    """From the settings, never from the request's `Host` header."""
    return Dashboard.current().settings.base_url + url_for(endpoint)


def _failed(error: Exception, notice: str) -> ResponseReturnValue:
    log.warning("%s", error)
    return redirect(url_for(".form", notice=notice), 303)
