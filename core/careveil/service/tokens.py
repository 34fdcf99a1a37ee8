"""Tokens for named users and record systems: signed JWTs, with roles where Keycloak puts them."""

import hashlib
import secrets
import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import OctKey

from careveil.errors import CareveilError
from careveil.files import secret
from careveil.roles import Role
from careveil.service.settings import NodeSettings

_ALGORITHM = "HS256"


class SignInError(CareveilError):
    """The caller has not shown who they are."""


@dataclass(frozen=True)
class User:
    name: str
    roles: frozenset[Role]
    token: str
    expires: int
    """Seconds since the epoch."""

    def __repr__(self) -> str:
        return f"User({self.name})"


class Tokens:
    """Issues and checks the tokens of one node. Replacing `token.key` withdraws them all."""

    def __init__(self, directory: Path) -> None:
        key = secret(directory / "token.key")
        self._key = OctKey.import_key(key)
        self._issuer = f"careveil:{hashlib.sha256(key).hexdigest()[:16]}"
        self._audience = f"careveil:{NodeSettings.load(directory, 'node').name}"

    def issue(self, name: str, roles: Iterable[Role], lifetime: timedelta = timedelta(hours=12)) -> str:
        now = int(time.time())
        claims = {
            "iss": self._issuer,
            "aud": self._audience,
            "sub": name,
            "jti": secrets.token_urlsafe(12),
            "iat": now,
            "exp": now + int(lifetime.total_seconds()),
            "realm_access": {"roles": sorted(roles)},
        }
        return jwt.encode({"alg": _ALGORITHM}, claims, self._key)

    def check(self, token: str) -> User:
        rules = jwt.JWTClaimsRegistry(
            iss={"essential": True, "value": self._issuer},
            aud={"essential": True, "value": self._audience},
            sub={"essential": True},
            exp={"essential": True},
        )
        try:
            claims = jwt.decode(token, self._key, algorithms=[_ALGORITHM]).claims
            rules.validate(claims)
        except (JoseError, ValueError):
            raise SignInError("the token has expired, or was not issued for this node") from None
        granted = claims.get("realm_access", {}).get("roles", [])
        return User(claims["sub"], frozenset(role for role in Role if role in granted), token, claims["exp"])
