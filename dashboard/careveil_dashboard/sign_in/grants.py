"""Getting, renewing and giving up a provider's tokens: the authorisation code flow with PKCE (RFC 7636)."""

import base64
import hashlib
import secrets
from dataclasses import dataclass

import httpx

from careveil.service.provider import Provider
from careveil.service.tokens import SignInError


@dataclass(frozen=True, repr=False)
class Grant:
    access_token: str
    refresh_token: str | None
    id_token: str | None


@dataclass(frozen=True, repr=False)
class Attempt:
    """The secrets that tie a code to the browser that asked for it."""

    state: str
    verifier: str

    @classmethod
    def new(cls) -> "Attempt":
        return cls(secrets.token_urlsafe(16), secrets.token_urlsafe(32))


def sign_in_address(provider: Provider, attempt: Attempt, back_to: str) -> str:
    challenge = base64.urlsafe_b64encode(hashlib.sha256(attempt.verifier.encode()).digest()).rstrip(b"=")
    return _with_query(
        provider,
        "authorization_endpoint",
        response_type="code",
        scope=provider.settings.scope,
        redirect_uri=back_to,
        state=attempt.state,
        code_challenge=challenge.decode(),
        code_challenge_method="S256",
    )


def redeem(provider: Provider, attempt: Attempt, code: str, back_to: str) -> Grant:
    return _ask(
        provider, grant_type="authorization_code", code=code, code_verifier=attempt.verifier, redirect_uri=back_to
    )


def renew(provider: Provider, refresh_token: str) -> Grant:
    return _ask(provider, grant_type="refresh_token", refresh_token=refresh_token)


def sign_out_address(provider: Provider, refresh_token: str | None, back_to: str) -> str:
    """Where the browser ends the provider's session, so that the next person at this computer is not let in."""
    if provider.address("end_session_endpoint") is None:
        return back_to
    # With an ID token the provider asks for no confirmation. The cookie has no room for one, so one is fetched now.
    hint = renew(provider, refresh_token).id_token if refresh_token else None
    return _with_query(provider, "end_session_endpoint", post_logout_redirect_uri=back_to, id_token_hint=hint)


def _with_query(provider: Provider, endpoint: str, **query: str | None) -> str:
    given = {name: value for name, value in query.items() if value} | {"client_id": provider.settings.client_id}
    return str(httpx.URL(provider.address(endpoint) or "").copy_merge_params(given))


def _ask(provider: Provider, **form: str) -> Grant:
    answer = provider.post("token_endpoint", form)
    if "error" in answer:
        raise SignInError(f"the sign-in provider gave no token ({answer['error']})")
    return Grant(answer["access_token"], answer.get("refresh_token"), answer.get("id_token"))
