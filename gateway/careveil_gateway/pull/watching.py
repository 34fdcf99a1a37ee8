"""Watching the sources: which have fallen silent, and which are due to be pulled."""

import logging
import socket
import threading
import time
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Row, select, update

from careveil.contracts.data_quality import PullState, SourceState
from careveil.errors import CareveilError
from careveil_gateway.intake.feeds import usual_silence
from careveil_gateway.pull.progress import pull_of
from careveil_gateway.pull.pulling import pull_source
from careveil_gateway.schema import feeds, pulls
from careveil_gateway.service import Gateway
from careveil_gateway.settings import SourceSettings

log = logging.getLogger(__name__)

_ABANDONED_SECONDS = 600
"""A pull that has shown no life for this long is taken to have died."""
_RETRY_SECONDS = 3600
_LOOK_SECONDS = 5
_SILENCE_LOOK_SECONDS = 300
_MISSED_PULLS = 3


def states_of_sources(gateway: Gateway, connection: Connection) -> list[SourceState]:
    """Those that have sent something or are in the settings, the named ones first."""
    sent, pulled = ({row.source: row for row in connection.execute(select(it))} for it in (feeds, pulls))
    states, now = [], time.time()
    for name in sorted({*sent, *gateway.settings.sources}, key=lambda name: (not name, name)):
        settings, feed, last = gateway.settings.sources.get(name, SourceSettings()), sent.get(name), pulled.get(name)
        pull = settings.server and PullState(
            is_running=bool(last and last.holder and now < last.active + _ABANDONED_SECONDS),
            is_asked_for=bool(last and last.asked),
            every_hours=settings.pull.every_hours,
            succeeded=_moment(last and last.succeeded),
            fault=last and last.fault,
        )
        states.append(
            SourceState(
                name=name,
                last_sent=_moment(feed and feed.last_sent),
                records=feed.records if feed else 0,
                rejected=feed.rejected if feed else 0,
                silent_since=_moment(feed and _silent_since(settings, feed, last, now)),
                pull=pull,
            )
        )
    return states


def _silent_since(settings: SourceSettings, feed: Row[Any], pulled: Row[Any] | None, now: float) -> float | None:
    """A source is watched from its first record on. One that is pulled is silent too if its pulls stop succeeding."""
    limit = 3600 * settings.silent_hours if settings.silent_hours else usual_silence(feed)
    if limit and now > feed.last_sent + limit:
        return float(feed.last_sent)
    heard, hours = max(feed.last_sent, (pulled and pulled.succeeded) or 0), settings.pull.every_hours
    return float(heard) if hours and now > heard + max(_MISSED_PULLS * hours, 1) * 3600 else None


def _moment(seconds: Any) -> datetime | None:
    return datetime.fromtimestamp(seconds, UTC) if seconds else None


def alert_of_silence(gateway: Gateway) -> None:
    """Once for each silence, in the log and the audit log."""
    with gateway.database.read() as connection:
        silent = [it for it in states_of_sources(gateway, connection) if it.silent_since]
    for state in silent:
        untold = update(feeds).where(feeds.c.source == state.name, feeds.c.alerted.is_(None))
        with gateway.database.write() as connection:
            if connection.execute(untold.values(alerted=time.time())).rowcount:
                gateway.audit.record(connection, "the gateway", "alert.silent-source", [], source=state.name)
                log.warning("a source has fallen silent; the dashboard's data-quality page says which")


def watch_for_silence(gateway: Gateway, stop: threading.Event) -> None:
    while not stop.wait(_SILENCE_LOOK_SECONDS):
        try:
            alert_of_silence(gateway)
        except Exception:
            log.exception("could not look for silent sources")


class PullSchedule:
    """Pulls each source when it is due, or when an admin has asked."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._holder = f"the schedule on {socket.gethostname()}"

    def run(self, stop: threading.Event) -> None:
        """Each source has a thread, since an export can take hours. A pull that is cut short goes on at next start."""
        for name, source in self._gateway.settings.sources.items():
            if source.server:
                threading.Thread(target=self._keep_pulling, args=(name, stop), daemon=True).start()
        stop.wait()

    def is_due(self, source: str, now: float) -> bool:
        with self._gateway.database.read() as connection:
            last = pull_of(connection, source)
        hours = self._gateway.settings.sources[source].pull.every_hours
        if last is None:
            return hours is not None
        if last.holder:
            return bool(last.holder == self._holder or now > last.active + _ABANDONED_SECONDS)
        if last.asked and last.asked > (last.failed or 0):
            return True
        if hours is None:
            return False
        if last.failed:
            return bool(now > last.failed + min(3600 * hours, _RETRY_SECONDS))
        return bool(now > (last.succeeded or 0) + 3600 * hours)

    def _keep_pulling(self, source: str, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                if self.is_due(source, time.time()):
                    fault = pull_source(self._gateway, source, f"pull:{source}", holder=self._holder).fault
                    log.log(logging.WARNING if fault else logging.INFO, "%s", fault or "a pull is complete")
            except CareveilError as error:
                log.warning("a pull failed: %s", error)
            except Exception:
                log.exception("a pull failed")
            stop.wait(_LOOK_SECONDS)
