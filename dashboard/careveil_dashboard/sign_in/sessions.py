"""The signed-in user's token."""

import time
from collections.abc import Callable

from flask import request, session, url_for

from careveil.errors import TooLargeError
from careveil.roles import Role
from careveil.service.access import View, requires
from careveil.service.tokens import SignInError, User
from careveil_dashboard.service import Dashboard
from careveil_dashboard.sign_in import grants

RENEW_SECONDS = 60
"""A token with less than this to live is renewed, so that it does not expire on its way to the edge node."""
_ROOM = 2200
"""For tokens, in a cookie that is encrypted and has a search in it too. Browsers drop one of over 4096 bytes."""


def begin(user: User, refresh_token: str | None = None) -> str:
    """Start a new session, and return the page that the user had asked for: never the one that someone else left."""
    first = url_for("patients.worklist")
    wanted: str = session.get("wanted", first) if session.get("holder", user.name) == user.name else first
    session.clear()
    session["holder"] = user.name
    _keep(user, refresh_token)
    return wanted


def signed_in(*roles: Role) -> Callable[[View], View]:
    """The guard of pages."""
    return requires(*roles, token=_token)


def _keep(user: User, refresh_token: str | None) -> None:
    if len(user.token) > _ROOM:
        raise TooLargeError(
            f"the token has {len(user.token)} characters, and a session holds {_ROOM}; "
            "have the sign-in provider leave out the claims that Careveil does not read"
        )
    # A session that cannot be renewed lasts as long as its token, and then passes through the provider again.
    fits = refresh_token and len(user.token) + len(refresh_token) <= _ROOM
    session.update(token=user.token, expires=user.expires, refresh=refresh_token if fits else None)


def _token() -> str | None:
    if request.method == "GET" and request.endpoint:
        # Rebuilt from the route, so that it cannot lead elsewhere. Writing it also renews the cookie's idle time.
        session["wanted"] = url_for(request.endpoint, **request.view_args or {})
    tokens = Dashboard.current().tokens
    if tokens.provider and session.get("refresh") and session["expires"] - time.time() < RENEW_SECONDS:
        try:
            grant = grants.renew(tokens.provider, session["refresh"])
        except SignInError:
            session.update(token=None, refresh=None)
            raise
        _keep(tokens.check(grant.access_token), grant.refresh_token or session["refresh"])
    token: str | None = session.get("token")
    return token
