"""The site's own record of each run that it was offered."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from itertools import takewhile
from typing import TYPE_CHECKING, Literal

from pydantic import ValidationError
from sqlalchemy import ColumnElement, Connection, case, false, or_, select, update

from careveil.contracts import trust
from careveil.errors import InputError, NotFoundError
from careveil.service.database import upsert
from careveil.study import Study
from careveil.wire.federation_pb2 import Offer, SiteKeys
from careveil.wire.protocol import OPEN
from careveil_edge.schema import offers

if TYPE_CHECKING:
    from careveil.federation import RunPlan

Decision = Literal["waiting", "accepted", "declined"]


@dataclass(frozen=True)
class Offered:
    run: str
    name: str
    """The study's."""
    received: datetime
    state: str
    decision: Decision
    decided_by: str | None
    reason: str
    offer: Offer

    @cached_property
    def study(self) -> Study:
        return study_in(self.offer)

    @property
    def plan(self) -> "RunPlan":
        from careveil.learners.plans import plan_for

        return plan_for(self.study, update=self.offer.update)

    @cached_property
    def keys(self) -> dict[str, SiteKeys]:
        return {keys.site: keys for keys in self.offer.sites}

    @property
    def is_open(self) -> bool:
        """Whether the site is in the run, or could still join it."""
        return self.state in OPEN and self.decision != "declined"

    def fingerprints(self, without: str) -> dict[str, str]:
        return {site: trust.site_fingerprint(keys) for site, keys in self.keys.items() if site != without}


def study_in(offer: Offer) -> Study:
    try:
        return Study.model_validate_json(offer.study)
    except ValidationError:
        raise InputError("the site's version of Careveil cannot read the study; upgrade it") from None


def note(connection: Connection, offer: Offer) -> None:
    """Keep a new offer, or the new state of a known one. What was first offered is never replaced."""
    try:
        name = study_in(offer).name
    except InputError:
        name = "?"
    new = {"run": offer.run, "study": name, "received": time.time(), "decision": "waiting"}
    row = new | {"state": offer.state, "reason": offer.reason, "offer": offer.SerializeToString()}
    # A site that left a run knows better why than the cloud does.
    reason = case((offers.c.decision == "declined", offers.c.reason), else_=offer.reason)
    changes = {"state": offer.state, "reason": reason} | ({} if offer.state in OPEN else {"run_key": None})
    # Threads and commands each hear news, in any order, and a run never goes back.
    is_newer = or_(*(offers.c.state == state for state in takewhile(lambda state: state != offer.state, OPEN)), false())
    statement = upsert(connection, offers).on_conflict_do_update(index_elements=["run"], set_=changes, where=is_newer)
    connection.execute(statement, row)


def decide(connection: Connection, run: str, decision: Decision, by: str | None, reason: str = "") -> None:
    """A run that the site has declined stays declined, and an accepted one never waits again."""
    earlier = ("waiting", "accepted") if decision == "declined" else ("waiting",)
    statement = update(offers).where(offers.c.run == run, offers.c.decision.in_(earlier))
    connection.execute(statement.values(decision=decision, decided_by=by, reason=reason, run_key=None))


def make_run_key(connection: Connection, run: str) -> bytes | None:
    """The same key each time, and none once the site is out of the run."""
    from careveil.aggregation import new_key  # It loads NumPy, which listing runs does not need.

    is_in = (offers.c.run == run) & (offers.c.decision == "accepted") & offers.c.state.in_(OPEN)
    connection.execute(update(offers).where(is_in, offers.c.run_key.is_(None)).values(run_key=new_key()))
    return run_key(connection, run)


def run_key(connection: Connection, run: str) -> bytes | None:
    """The secret behind the site's masks. It is deleted as the site leaves the run, or hears that it has ended."""
    key: bytes | None = connection.scalar(select(offers.c.run_key).where(offers.c.run == run))
    return key


def is_known(connection: Connection, run: str) -> bool:
    return connection.scalar(select(offers.c.run).where(offers.c.run == run)) is not None


def list_offers(connection: Connection, *conditions: ColumnElement[bool]) -> list[Offered]:
    """Newest first."""
    found = []
    for row in connection.execute(select(offers).where(*conditions).order_by(offers.c.received.desc())):
        received, offer = datetime.fromtimestamp(row.received, UTC), Offer.FromString(row.offer)
        found.append(Offered(row.run, row.study, received, row.state, row.decision, row.decided_by, row.reason, offer))
    return found


def open_offers(connection: Connection) -> list[Offered]:
    return list_offers(connection, offers.c.state.in_(OPEN))


def waiting(connection: Connection) -> list[Offered]:
    """The runs that need the admin's decision."""
    return list_offers(connection, offers.c.state == "gathering", offers.c.decision == "waiting")


def find(connection: Connection, run_or_study: str) -> Offered:
    """That run, or the newest of that study."""
    found = list_offers(connection, (offers.c.run == run_or_study) | (offers.c.study == run_or_study))
    if not found:
        raise NotFoundError("no such run or study was offered to this site; see `careveil site runs`")
    return found[0]


def known_study(connection: Connection, name: str) -> Study | None:
    """The study of that name in the newest run that the site was offered, or else in one of its models."""
    from careveil_edge.models import active_models  # It loads SciPy, which listing runs does not need.

    if offered := list_offers(connection, offers.c.study == name):
        return next((each for each in offered if each.decision != "declined"), offered[0]).study
    return next((m.study for m in active_models(connection).values() if m.study and m.study.name == name), None)
