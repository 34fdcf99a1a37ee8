"""Issuing tokens from the shell, at a site and in the cloud alike."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import click

from careveil.roles import Role
from careveil_cli.terminal import operator

if TYPE_CHECKING:
    from careveil.service.base import StoringService


def token_options(*offered: Role) -> Callable[[Callable[..., None]], Callable[..., None]]:
    user = click.argument("user")
    roles = click.option("--role", "roles", type=click.Choice([r.value for r in offered]), multiple=True, required=True)
    lifetime = click.FloatRange(0, 366, min_open=True)
    days = click.option("--days", type=lifetime, default=1, show_default=True, help="How long the token works.")
    return lambda command: user(roles(days(command)))


def issue(service: "StoringService[Any]", user: str, roles: Sequence[str], days: float) -> str:
    token = service.tokens.issue(user, map(Role, roles), timedelta(days=days))
    service.audit_now(operator(), "token.issue", holder=user, roles=" ".join(roles), days=days)
    return token
