"""Bringing the site up to date with the cloud: its ledger, the runs that it is offered, and its models."""

import logging
from functools import partial

from sqlalchemy import Connection

from careveil import aggregation
from careveil.contracts import trust
from careveil.errors import InputError, NotFoundError, RefusedError
from careveil.learners.plans import plan_for
from careveil.wire.federation_pb2 import Decision, News, Offer, RunRequest, Signed
from careveil.wire.protocol import PROTOCOL, mismatch
from careveil_edge import models
from careveil_edge.cloud_client import hold
from careveil_edge.ledger import charge_everyone, charged_runs
from careveil_edge.model_list import held_models, passed_over
from careveil_edge.runs import monitoring
from careveil_edge.runs.rounds import RESTORED
from careveil_edge.service import Edge
from careveil_edge.studies import approval, offers
from careveil_edge.studies.offers import Offered
from careveil_edge.studies.policy import POLICY

log = logging.getLogger(__name__)

ITSELF = "site"
"""The name under which the site leaves a run that it cannot go on with."""
_UNSIGNED = "an offer lacks the cloud's signature and is ignored; look for a proxy that changes the cloud's answers"


def sync_offers(edge: Edge, news: News | None = None) -> None:
    """Keep the offers, decide on those that need no admin, and tell the cloud each decision that it lacks."""
    news = news or edge.uplink.news()
    _repair_ledger(edge, news)
    with edge.database.read() as connection:
        states = {offered.run: offered.state for offered in offers.open_offers(connection)}
    standings = {offer.run: offer.standing for offer in news.offers}
    ended = [fetch_offer(edge, run) for run in states if run not in standings]
    changed = [offer for offer in [*news.offers, *ended] if states.get(offer.run) != offer.state]
    reason = mismatch(site=PROTOCOL, cloud=news.protocol)
    for run in _note(edge, *changed, incompatible=reason):
        log.error("%s", _UNSIGNED)
        standings.pop(run, None)
    for run, standing in standings.items():
        offered = _find(edge, run)
        if offered.decision != "declined" and reason:
            with edge.database.write() as connection:
                offers.decide(connection, run, "declined", POLICY, reason)
        elif offered.decision == "waiting" and standing == "invited":
            approval.consider(edge, offered)
        elif offered.decision == "waiting" or (offered.decision == "accepted" and standing == "absent"):
            leave(edge, run, "the run went on without this site" if standing == "absent" else RESTORED)
        _tell(edge, _find(edge, run), standing)


def sync_models(edge: Edge, news: News) -> None:
    with edge.database.read() as connection:
        held = {each.name: each for each in [*held_models(connection), *passed_over(connection)]}
    for listed in news.models:
        own = held.pop(listed.name, None)
        is_new = own is None or (own.version, own.sha256) != (listed.version, listed.sha256)
        try:
            if is_new:
                fetched = models.fetch_release(edge, listed)
                is_worse = partial(monitoring.is_clearly_worse, edge, listed.name, listed.version)
                models.put(edge, edge.uplink.membership.cloud_key, listed, fetched, is_worse)
            if listed.has_surrogates and (is_new or not (own and own.has_surrogates)):
                path = f"/api/v1/releases/{listed.name}/{listed.version}/surrogates"
                signed = trust.parse(Signed, edge.uplink.send("GET", path, kind="control"))
                cloud_key = edge.uplink.membership.cloud_key
                with edge.database.write() as connection:
                    models.put_surrogates(connection, cloud_key, listed, signed)
        except (InputError, NotFoundError, RefusedError) as error:
            log.error("the site keeps the model that it has: %s", error)
    for name in held:
        with edge.database.write() as connection:
            models.drop(connection, name)


def fetch_offer(edge: Edge, run: str) -> Offer:
    try:
        return trust.parse(Offer, edge.uplink.send("GET", f"/api/v1/offers/{run}", kind="control"))
    except NotFoundError:
        return Offer(run=run, state="failed", reason="the cloud no longer knows this run")


def ask_for_run(edge: Edge, study: str, user: str, *, refit: bool = False) -> str:
    """Ask for an update of a study's current model, or a refit from it, and return the run's id."""
    with edge.database.read() as connection:
        hold.refuse_if_held(connection)
        may_refit = approval.has_room_for_refit(connection, study)
    edge.audit_now(user, "run.request", study=study)
    body = RunRequest(study=study, refit=refit, may_refit=may_refit).SerializeToString()
    offer = trust.parse(Offer, edge.uplink.send("POST", "/api/v1/offers", body, kind="control"))
    if _note(edge, offer):
        raise RefusedError(_UNSIGNED)
    return offer.run


def leave(edge: Edge, run: str, reason: str) -> None:
    """Release nothing more in this run. The reason stays at the site."""
    with edge.database.write() as connection:
        offers.decide(connection, run, "declined", ITSELF, reason)


def leave_open_runs(connection: Connection) -> None:
    """After a restore the site cannot know what it has answered, or which masks it has used, since the backup."""
    for offered in offers.open_offers(connection):
        offers.decide(connection, offered.run, "declined", ITSELF, RESTORED)


def _repair_ledger(edge: Edge, news: News) -> None:
    """If the cloud counts runs that the ledger lacks, the database is from a backup.

    Who was in those runs is lost, so every patient is charged for them, every open run is abandoned, and the
    site is held until patients' wishes are made again.
    """
    with edge.database.read() as connection:
        missing = sorted(set(news.charged) - charged_runs(connection))
        is_awaited = hold.awaits_ledger(connection)
    if not missing:
        if is_awaited:
            with edge.database.write() as connection:
                hold.note_ledger(connection, was_behind=False)
        return
    lost = [fetch_offer(edge, run) for run in missing]
    plans = {offer.run: plan_for(offers.study_in(offer), update=offer.update) for offer in lost}
    if not all(trust.is_signed_offer(edge.uplink.membership.cloud_key, offer) for offer in lost):
        raise RefusedError(mismatch(site=PROTOCOL, cloud=news.protocol) or _UNSIGNED)
    with edge.database.write() as connection:
        for offer in [*lost, *(offer for offer in news.offers if offer.standing != "invited")]:
            offers.note(connection, offer)
            offers.decide(connection, offer.run, "declined", ITSELF, RESTORED)
        for offered in offers.open_offers(connection):
            if offered.decision == "accepted" and not is_awaited:
                offers.decide(connection, offered.run, "declined", ITSELF, RESTORED)
        for run in (unpaid := sorted(plans.keys() - charged_runs(connection))):
            charge_everyone(connection, run, plans[run])
            edge.audit.record(connection, ITSELF, "ledger.repair", run=run)
        hold.note_ledger(connection, was_behind=bool(unpaid))
    log.warning("the ledger lacked %d runs, as after a restore; every patient is now charged for them", len(missing))


def _tell(edge: Edge, offered: Offered, standing: str) -> None:
    if offered.decision == "accepted" and standing == "invited":
        with edge.database.write() as connection:
            secret = offers.make_run_key(connection, offered.run)
        if secret is None:
            return
        public, site = aggregation.public_key(secret), edge.uplink.membership.site
        key = trust.run_key(edge.uplink.keys.signer, offered.run, site, public)
        decision = Decision(accept=True, protocol=PROTOCOL, key=key)
    elif offered.decision == "declined" and standing in ("invited", "accepted", "lost"):
        decision = Decision(reason=offered.reason if offered.decided_by == POLICY else "")
    else:
        return
    path, body = f"/api/v1/offers/{offered.run}/decision", decision.SerializeToString()
    _note(edge, trust.parse(Offer, edge.uplink.send("POST", path, body, kind="control", study=offered.name)))


def _note(edge: Edge, *changed: Offer, incompatible: str | None = None) -> list[str]:
    """Returns the new runs that were not kept, as the cloud has not signed them. An older cloud's are kept declined."""
    unsigned: list[str] = []
    if changed:
        cloud_key = edge.uplink.membership.cloud_key
        with edge.database.write() as connection:
            for offer in changed:
                if offers.is_known(connection, offer.run) or trust.is_signed_offer(cloud_key, offer):
                    offers.note(connection, offer)
                elif incompatible:
                    offers.note(connection, offer)
                    offers.decide(connection, offer.run, "declined", POLICY, incompatible)
                else:
                    unsigned.append(offer.run)
    return unsigned


def _find(edge: Edge, run: str) -> Offered:
    with edge.database.read() as connection:
        return offers.find(connection, run)
