"""The shape that the three schemes share: a list of stages, each one request and its answers."""

from collections.abc import Callable
from dataclasses import dataclass

from careveil.aggregation.messages import Parts
from careveil.aggregation.terms import Terms, Vector
from careveil.errors import InputError

CONTRIBUTE = "contribute"
"""The one stage of each scheme in which a site's vector is used."""


@dataclass(frozen=True)
class Turn:
    """What a site has at hand when it answers."""

    terms: Terms
    site: str
    key: bytes
    request: Parts
    secrets: Parts
    """What the site kept from earlier stages under the same keys."""
    masked: Callable[[], Vector]
    """The only way to the site's vector, so that no scheme can send it unmasked."""

    def held(self, count: int) -> Parts:
        if len(self.secrets) != count:
            raise InputError("this site does not hold the keys that the request needs; the round must be run again")
        return self.secrets


@dataclass(frozen=True)
class Stage:
    name: str
    respond: Callable[[Turn], tuple[Parts, Parts]]
    """At a site: its answer, and the secrets to keep."""
    check: Callable[[Terms, Parts], object]
    """Raises InputError for an answer that `gather` could not use."""
    gather: Callable[[Terms, list[Parts]], Parts]
    """From the answers in roster order, the next request; after the last stage, the packed total."""
    first_site_only: bool = False

    def sites(self, terms: Terms) -> tuple[str, ...]:
        return terms.sites[:1] if self.first_site_only else terms.sites


def find(stages: tuple[Stage, ...], name: str) -> Stage:
    for stage in stages:
        if stage.name == name:
            return stage
    raise InputError("the request names no step that this aggregation waits on")


def pass_on(terms: Terms, answers: list[Parts]) -> Parts:
    """The `gather` of a stage that asks one site."""
    return answers[0]
