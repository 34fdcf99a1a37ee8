from flask import Blueprint, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue

from careveil.service.access import public
from careveil.service.tokens import SignInError
from careveil_dashboard.service import Dashboard
from careveil_dashboard.sign_in import sessions

blueprint = Blueprint("sign_in", __name__)


@blueprint.get("/sign-in")
@public
def form() -> str:
    return render_template("sign_in.html", notice=request.args.get("notice"))


@blueprint.post("/sign-in")
@public
def sign_in() -> ResponseReturnValue:
    token = request.form.get("token", "").rpartition("#")[2].strip()
    try:
        user = Dashboard.current().tokens.check(token)
    except SignInError:
        session.pop("token", None)
        return redirect(url_for(".form", notice="refused"), 303)
    return redirect(sessions.begin(user), 303)


@blueprint.post("/sign-out")
@public
def sign_out() -> ResponseReturnValue:
    session.clear()
    return redirect(url_for(".form", notice="signed-out"), 303)
