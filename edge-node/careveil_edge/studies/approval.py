"""Deciding whether the site takes part in a run.

An admin approves a study together with the other sites' keys, for a number of runs: its allowance. The standing policy
has allowances too, and accepts only keys that an admin has seen.
"""

import json
import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from sqlalchemy import Connection, select

from careveil import aggregation
from careveil.contracts.oversight import MOST_RUNS
from careveil.errors import CareveilError, ConflictError, InputError, RefusedError
from careveil.service.database import put_row
from careveil.service.settings import NODE_NAME
from careveil.wire.federation_pb2 import Offer
from careveil.wire.protocol import OPEN
from careveil_edge.cloud_client import hold
from careveil_edge.schema import approvals, peers
from careveil_edge.schema import offers as offer_table
from careveil_edge.service import Edge
from careveil_edge.studies import allowance, offers
from careveil_edge.studies.offers import Offered
from careveil_edge.studies.policy import POLICY, Policy, read_policy


@dataclass(frozen=True)
class _Verdict:
    decision: offers.Decision
    by: str | None
    reason: str = ""


def obstacle(edge: Edge, offered: Offered, policy: Policy) -> str | None:
    """Why not even the admin can approve this run. It follows from no patient's data, so the cloud may be told."""
    if not policy.train:
        return "the site does not take part in training"
    site = edge.uplink.membership.site
    if offered.keys.get(site) != edge.uplink.public_keys(site):
        return "the run names another key for this site than the one that it holds"
    try:
        privacy, plan = offered.study.privacy, offered.plan
        plan.check_for_hospitals()
        if not edge.settings.worker_elsewhere:
            plan.recipe.require()
            aggregation.require(privacy.aggregation)
    except CareveilError as error:
        return str(error)
    if not offered.study.reviewed:
        return "the study is a draft"
    if privacy.colluders < policy.colluders:
        return f"the site's policy needs privacy.colluders of at least {policy.colluders}"
    if plan.least_sites < policy.min_sites:
        return f"the site's policy needs privacy.min_sites of at least {policy.min_sites}"
    return None


def changed_keys(connection: Connection, fingerprints: dict[str, str]) -> list[str]:
    """The sites among these that had another key when this site last knew them."""
    known = connection.execute(select(peers.c.site, peers.c.fingerprint).order_by(peers.c.site))
    return [site for site, earlier in known if fingerprints.get(site, earlier) != earlier]


def trusted_keys(connection: Connection) -> dict[str, str]:
    """The fingerprint of each other site whose key an admin has seen."""
    seen = select(peers.c.site, peers.c.fingerprint).where(peers.c.admin.is_not(None)).order_by(peers.c.site)
    return dict(connection.execute(seen).all())


def unseen_keys(connection: Connection, fingerprints: dict[str, str]) -> list[str]:
    return sorted(site for site, _ in fingerprints.items() - trusted_keys(connection).items())


def trust_key(edge: Edge, site: str, fingerprint: str, admin: str) -> None:
    """The admin has this fingerprint from the other site's admin, so the policy may accept runs with that key."""
    digits = re.sub(r"[\s-]", "", fingerprint.lower())
    if not re.fullmatch(r"[0-9a-f]{32}", digits):
        raise InputError(
            "a fingerprint is eight groups of four digits and letters, as `careveil site status` prints it"
        )
    if not re.fullmatch(NODE_NAME, site):
        raise InputError("give the site's name as the cloud knows it, which `careveil site status` prints there")
    fingerprint = bytes.fromhex(digits).hex("-", 2)
    with edge.database.write() as connection:
        edge.audit.record(connection, admin, "keys.trust", site=site, fingerprint=fingerprint)
        put_row(connection, peers, site=site, fingerprint=fingerprint, admin=admin)


def consider(edge: Edge, offered: Offered) -> None:
    """Decide on a waiting run, if an earlier approval or the policy can."""
    with edge.database.read() as connection:
        policy = read_policy(connection)
    site, reason = edge.uplink.membership.site, obstacle(edge, offered, policy)

    def judge(connection: Connection) -> _Verdict:
        return _Verdict("declined", POLICY, reason) if reason else _standing_verdict(connection, offered, policy, site)

    with edge.database.read() as connection:
        verdict = judge(connection)
    if (verdict.decision, verdict.reason) != (offered.decision, offered.reason):
        with edge.database.write() as connection:
            # Judged again in turn, or two runs could each take the last of an allowance.
            edge.audit.take_turn(connection)
            _record(edge, connection, offered, judge(connection))


def approve(edge: Edge, run: str, admin: str, runs: int = 1) -> None:
    """Approve this run's keys, and `runs` runs of its study from this one on. `news.sync_offers` tells the cloud."""
    if not 1 <= runs <= MOST_RUNS:
        raise InputError(f"an approval covers 1 to {MOST_RUNS:,} runs")
    with edge.database.read() as connection:
        offered, policy = offers.find(connection, run), read_policy(connection)
    check_approvable(edge, offered, policy)
    with edge.database.write() as connection:
        fingerprints = offered.fingerprints(without=edge.uplink.membership.site)
        edge.audit.record(connection, admin, "study.allow", run=offered.run, study=offered.name, runs=runs)
        _remember(connection, offered, admin, fingerprints, allowance.used_with(connection, offered) - 1 + runs)
        for site, fingerprint in fingerprints.items():
            put_row(connection, peers, site=site, fingerprint=fingerprint, admin=admin)
        _record(edge, connection, offered, _Verdict("accepted", admin))


def check_approvable(edge: Edge, offered: Offered, policy: Policy) -> None:
    if offered.state not in OPEN:
        raise ConflictError(f"run {offered.run} of {offered.name} has ended: it is {offered.state}")
    if offered.decision == "declined":
        raise ConflictError(f"this site is out of run {offered.run} ({offered.reason}); ask for a new run")
    if reason := obstacle(edge, offered, policy):
        raise RefusedError(f"{offered.name} cannot be approved: {reason}")
    with edge.database.read() as connection:
        hold.refuse_if_held(connection)


def decline(edge: Edge, run: str, admin: str) -> None:
    """Leave this run at once, and withdraw any approval of its study: later runs of it wait for the admin."""
    with edge.database.write() as connection:
        offered = offers.find(connection, run)
        if offered.state not in OPEN:
            raise ConflictError(f"run {offered.run} of {offered.name} has ended, so it is too late to decline it")
        if offered.decision == "declined":
            raise ConflictError(f"this site is out of run {offered.run} already ({offered.reason})")
        _remember(connection, offered, admin, None)
        verdict = _Verdict("declined", admin, "the site's admin declined")
        _record(edge, connection, offered, verdict)


def withdraw_approval(edge: Edge, offered: Offered, admin: str) -> None:
    """Later runs of this run's study wait for the admin. The run itself stays as it was."""
    with edge.database.write() as connection:
        _remember(connection, offered, admin, None)
        edge.audit.record(connection, admin, "study.withdraw", run=offered.run, study=offered.name)


def has_room_for_refit(connection: Connection, name: str) -> bool:
    """Whether the admin's allowance, or the policy's, would cover one more full fit of the study's newest run."""
    for newest in offers.list_offers(connection, offer_table.c.study == name, offer_table.c.decision == "accepted")[:1]:
        refit = replace(newest, run="", received=datetime.now(UTC), offer=Offer(study=newest.offer.study))
        return _standing_verdict(connection, refit, read_policy(connection), "").decision == "accepted"
    return False


def _standing_verdict(connection: Connection, offered: Offered, policy: Policy, site: str) -> _Verdict:
    privacy, fingerprints = offered.study.privacy, offered.fingerprints(without=site)
    if hold.current(connection):
        return _Verdict("waiting", None, hold.HELD)
    if changed := changed_keys(connection, fingerprints):
        return _Verdict("waiting", None, f"the key of {', '.join(changed)} has changed")
    earlier = connection.execute(select(approvals).where(approvals.c.digest == offered.study.digest)).one_or_none()
    if earlier is not None and not earlier.approved:
        return _Verdict("waiting", None, f"{earlier.admin} declined this study before")
    used_up = ""
    if earlier is not None and fingerprints.items() <= json.loads(earlier.fingerprints).items():
        if allowance.used_with(connection, offered) <= earlier.runs:
            return _Verdict("accepted", earlier.admin)
        used_up = f"the allowance that {earlier.admin} gave this study is used up"
    if privacy.epsilon is None:
        return _Verdict("waiting", None, used_up or "only the admin can approve a study without differential privacy")
    if privacy.epsilon > policy.approve_epsilon or privacy.delta > policy.approve_delta:
        return _Verdict("waiting", None, used_up or "it needs the admin's approval")
    if unseen := unseen_keys(connection, fingerprints):
        return _Verdict("waiting", None, f"the admin has not seen the key of {', '.join(unseen)}")
    if beyond := allowance.beyond_policy(connection, offered, policy):
        return _Verdict("waiting", None, beyond)
    return _Verdict("accepted", POLICY)


def _remember(
    connection: Connection, offered: Offered, admin: str, fingerprints: dict[str, str] | None, runs: int = 0
) -> None:
    """Keep the admin's word on the study: yes among these keys, or no."""
    word = {"approved": fingerprints is not None, "fingerprints": json.dumps(fingerprints or {}), "admin": admin}
    cost = allowance.cost_of(offered.study, runs).astype("<f8").tobytes() if runs else None
    put_row(connection, approvals, digest=offered.study.digest, runs=runs, cost=cost, **word)


def _record(edge: Edge, connection: Connection, offered: Offered, verdict: _Verdict) -> None:
    offers.decide(connection, offered.run, verdict.decision, verdict.by, verdict.reason)
    if verdict.by is not None:
        edge.audit.record(connection, verdict.by, f"run.{verdict.decision}", run=offered.run, study=offered.name)
