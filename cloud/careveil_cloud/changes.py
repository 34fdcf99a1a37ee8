"""Waiting for a change without holding a database connection.

Each topic has a revision in the database. A change made in this process wakes its waiters at once. One made by
another replica or by a command is seen by a single watcher thread, which runs only while someone waits.
"""

import logging
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from sqlalchemy import Connection, bindparam, select, update
from sqlalchemy.exc import DBAPIError

from careveil.errors import UnavailableError
from careveil.service.database import Database, upsert
from careveil_cloud.schema import topics

log = logging.getLogger(__name__)

NEWS = "news"
"""The topic of all that an idle site waits for: runs that open or end, and models that are promoted."""

_WATCH_SECONDS = 0.05
_REVISION = select(topics.c.revision).where(topics.c.name == bindparam("topic"))
_REVISIONS = select(topics).where(topics.c.name.in_(bindparam("topics", expanding=True)))
_ADVANCE = (
    update(topics)
    .where(topics.c.name == bindparam("topic"))
    .values(revision=topics.c.revision + 1)
    .returning(topics.c.revision)
)


def revision(connection: Connection, topic: str) -> int:
    """Read it before the things that it stands for, and no change can fall between the reading and a wait."""
    return connection.scalar(_REVISION, {"topic": topic}) or 0


@dataclass
class Change:
    """A write transaction, and the topics whose waiters wake when it commits."""

    connection: Connection
    revisions: dict[str, int] = field(default_factory=dict)

    def announce(self, topic: str) -> None:
        while (number := self.connection.scalar(_ADVANCE, {"topic": topic})) is None:
            self.connection.execute(upsert(self.connection, topics).values(name=topic).on_conflict_do_nothing())
        self.revisions[topic] = number


class Changes:
    def __init__(self, database: Database, most_waiters: int) -> None:
        self._database = database
        self._most_waiters = most_waiters
        self._lock = threading.Lock()
        self._known: Counter[str] = Counter()
        self._waiters: dict[threading.Event, tuple[str, int]] = {}
        self._is_watching = self._is_stopping = False

    @contextmanager
    def write(self) -> Iterator[Change]:
        with self._database.write() as connection:
            change = Change(connection)
            yield change
        self._wake(change.revisions)

    def wait(self, topic: str, seen: int, seconds: float) -> bool:
        """Whether the topic has passed revision `seen` within `seconds`."""
        woken = threading.Event()
        with self._lock:
            if self._known[topic] > seen:
                return True
            if self._is_stopping:
                raise UnavailableError("the cloud, or this replica of it, is stopping")
            if len(self._waiters) >= self._most_waiters:
                raise UnavailableError("the cloud has no thread free to wait; raise `threads` under [cloud]")
            self._waiters[woken] = (topic, seen)
            if not self._is_watching:
                self._is_watching = True
                threading.Thread(target=self._watch, name="changes", daemon=True).start()
        try:
            return woken.wait(seconds)
        finally:
            with self._lock:
                del self._waiters[woken]

    def stop(self) -> None:
        """End every wait now, and refuse any more, so that the callers go to another replica."""
        with self._lock:
            self._is_stopping = True
            for woken in self._waiters:
                woken.set()

    def _wake(self, revisions: dict[str, int]) -> None:
        if revisions:
            with self._lock:
                for topic, number in revisions.items():
                    self._known[topic] = max(self._known[topic], number)
                for woken, (topic, seen) in self._waiters.items():
                    if self._known[topic] > seen:
                        woken.set()

    def _watch(self) -> None:
        while True:
            time.sleep(_WATCH_SECONDS)
            with self._lock:
                wanted = list({topic for topic, _ in self._waiters.values()})
                if not wanted:
                    self._is_watching = False
                    return
            try:
                with self._database.read() as connection:
                    revisions = {row.name: row.revision for row in connection.execute(_REVISIONS, {"topics": wanted})}
            except DBAPIError:
                log.warning("the database is not available")
                time.sleep(1)
            else:
                self._wake(revisions)
