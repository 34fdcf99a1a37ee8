"""The signed-in user's token."""

from collections.abc import Callable

from flask import request, session, url_for

from careveil.roles import Role
from careveil.service.access import View, requires
from careveil.service.tokens import User


def begin(user: User) -> str:
    """Start a new session, and return the page that the user had asked for."""
    wanted: str = session.get("wanted", url_for("patients.worklist"))
    session.clear()
    session["token"] = user.token
    return wanted


def signed_in(*roles: Role) -> Callable[[View], View]:
    """The guard of pages."""
    return requires(*roles, token=_token)


def _token() -> str | None:
    if request.method == "GET" and request.endpoint:
        # Rebuilt from the route, so that it cannot lead elsewhere. Writing it also renews the cookie's idle time.
        session["wanted"] = url_for(request.endpoint, **request.view_args or {})
    token: str | None = session.get("token")
    return token
