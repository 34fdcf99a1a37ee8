"""A service's database: SQLite by default, and always at the newest schema."""

import fcntl
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection, MetaData, Table, create_engine, event, inspect
from sqlalchemy.dialects import postgresql, sqlite

from careveil.errors import InputError

_NAMES = {
    "pk": "pk_%(table_name)s",
    "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    "fk": "fk_%(table_name)s_%(column_0_N_name)s",
    "ck": "ck_%(table_name)s_%(constraint_name)s",
}
_migrating = threading.Lock()  # Alembic keeps its context in module globals.


def new_metadata() -> MetaData:
    return MetaData(naming_convention=_NAMES)


def upsert(connection: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that has `on_conflict_do_update` and `on_conflict_do_nothing` on either database."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def alembic_config(versions: Path, connection: Connection, metadata: MetaData | None = None) -> Config:
    config = Config(attributes={"connection": connection, "metadata": metadata})
    config.set_main_option("script_location", str(Path(__file__).parent / "migrations").replace("%", "%%"))
    config.set_main_option("path_separator", "newline")
    config.set_main_option("version_locations", str(versions).replace("%", "%%"))
    return config


class Database:
    def __init__(self, url: str) -> None:
        # Parameters are patient data, and SQLAlchemy would put them in its errors.
        self.engine = create_engine(url, hide_parameters=True, max_overflow=-1)
        self._writer: AbstractContextManager[object] = nullcontext()
        if self.engine.dialect.name == "sqlite":
            self._file: Path | None = Path(self.engine.url.database or "")
            # SQLite waits for its write lock by sleeping. Threads of one process queue here instead, and wake at once.
            self._writer = threading.RLock()
            event.listen(self.engine, "connect", self._configure_sqlite)
            event.listen(self.engine, "begin", _begin_sqlite)
        else:
            self._file = None

    def read(self) -> Connection:
        """A consistent view, as a context manager. Nothing done through it is committed."""
        return self.engine.connect()

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that is on disk when the block ends, or undone if the block raises."""
        with self._writer, self.engine.connect() as connection, connection.execution_options(writes=True).begin():
            yield connection

    def scrub(self) -> None:
        """After an erasure, drop the deleted rows from SQLite's write-ahead log too."""
        if self._file is not None:
            with self._writer, self.engine.raw_connection() as raw:
                raw.cursor().execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def migrate(self, versions: Path, on_creation: Callable[[Connection], None] | None = None) -> None:
        """Bring the schema up to date in one transaction, in which `on_creation` runs if the database was empty."""
        with _migrating, self.write() as connection:
            is_new = not inspect(connection).has_table("alembic_version")
            try:
                command.upgrade(alembic_config(versions, connection), "head")
            except CommandError as error:
                raise InputError(f"the database was written by a newer Careveil; upgrade this one ({error})") from None
            if is_new and on_creation:
                on_creation(connection)

    def _configure_sqlite(self, driver: Any, _: object) -> None:
        driver.isolation_level = None
        driver.execute("PRAGMA busy_timeout=60000")
        if driver.execute("PRAGMA journal_mode").fetchone()[0] != "wal":
            # Two processes that both switch to WAL would fail at once instead of waiting for each other.
            with Path(f"{self._file}.lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                driver.execute("PRAGMA journal_mode=WAL")
        for pragma in ("synchronous=FULL", "foreign_keys=ON", "secure_delete=ON", "cache_size=-32768"):
            driver.execute(f"PRAGMA {pragma}")


def _begin_sqlite(connection: Connection) -> None:
    # A transaction that reads and then writes must take the lock first, or it fails when another has written since.
    connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN")
