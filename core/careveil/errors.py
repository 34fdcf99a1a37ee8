"""Errors that are meant for people.

A message gives the rule, what was found and what to do. Services pass these messages to their callers, so one that
a service can raise holds no identifier and no patient value.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class CareveilError(Exception):
    """Something that the user can put right. The command prints the message without a traceback."""


class InputError(CareveilError, ValueError):
    """A study, table, record or message that cannot be used."""


class TooLargeError(InputError):
    """Input past a stated limit of size or nesting."""


class NotFoundError(CareveilError):
    """What was asked for does not exist, or belongs to someone else."""


class RefusedError(CareveilError):
    """The request is understood, and a rule forbids it."""


class ConflictError(CareveilError):
    """The request does not fit the present state."""


class QuotaError(CareveilError):
    """A quota is used up."""


class UnavailableError(CareveilError):
    """Something that is needed does not answer; the same request may work later."""


def problems_in(error: "ValidationError", whole: str = "") -> str:
    """Pydantic's findings on one line, each after its place, or else after `whole`. None quotes its input."""
    found = ((".".join(map(str, each["loc"])) or whole, each["msg"]) for each in error.errors())
    return "; ".join(f"{place}: {problem}" if place else problem for place, problem in found)
