"""A service's database: SQLite by default or PostgreSQL, and always at the newest schema."""

import errno
import fcntl
import os
import stat
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from sqlalchemy import URL, Connection, Engine, MetaData, Table, create_engine, event, func, inspect, make_url, select
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from careveil.errors import InputError, UnavailableError

if TYPE_CHECKING:
    from alembic.config import Config

_NAMES = {
    "pk": "pk_%(table_name)s",
    "ix": "ix_%(table_name)s_%(column_0_N_name)s",
    "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    "fk": "fk_%(table_name)s_%(column_0_N_name)s",
    "ck": "ck_%(table_name)s_%(constraint_name)s",
}
# Without these, a server that vanishes from the network holds each request for a quarter of an hour.
_PATIENCE = {"connect_timeout": "5", "keepalives_idle": "10", "keepalives_interval": "5", "tcp_user_timeout": "20000"}
_SCHEMA_LOCK = int.from_bytes(b"care")
_BUSY_SECONDS = 60
WAL_BYTES = 2**23
"""What SQLite's write-ahead log is cut back to, once a large transaction is out of it."""
_DISK_FULL = "the disk is full"
_NEWER = "the database was written by a newer Careveil; upgrade this one"
_migrating = threading.Lock()  # Alembic keeps its context in module globals.


def alembic_config(versions: Path, connection: Connection | None, metadata: MetaData | None = None) -> "Config":
    from alembic.config import Config  # Alembic is loaded only where there is something to migrate.

    config = Config(attributes={"connection": connection, "metadata": metadata})
    config.set_main_option("script_location", str(Path(__file__).parent / "migrations").replace("%", "%%"))
    config.set_main_option("path_separator", "newline")
    config.set_main_option("version_locations", str(versions).replace("%", "%%"))
    return config


def schema_revision(connection: Connection) -> str | None:
    """None for an empty database."""
    is_begun = inspect(connection).has_table("alembic_version")
    return connection.exec_driver_sql("SELECT version_num FROM alembic_version").scalar() if is_begun else None


def upgrade(connection: Connection, versions: Path, revision: str = "head") -> None:
    from alembic import command
    from alembic.util import CommandError

    with _migrating:
        try:
            command.upgrade(alembic_config(versions, connection), revision)
        except CommandError as error:
            raise InputError(f"{_NEWER} ({error})") from None


def newest_revision(versions: Path, found: str) -> str:
    """What a database that is at the revision `found` would be migrated to."""
    if found not in (known := _revisions(versions)):
        raise InputError(f"{_NEWER} (schema {found})")
    return known[-1]


def _revisions(versions: Path) -> list[str]:
    """A revision's file is named for it, and they are numbered in order."""
    return sorted(file.name.partition("_")[0] for file in versions.glob("[0-9]*.py"))


def new_metadata() -> MetaData:
    return MetaData(naming_convention=_NAMES)


def upsert(connection: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    """An INSERT that has `on_conflict_do_update` and `on_conflict_do_nothing` on either database."""
    return sqlite.insert(table) if connection.dialect.name == "sqlite" else postgresql.insert(table)


def put_row(connection: Connection, table: Table, **row: object) -> None:
    """Insert the row, or set these columns of the one that has its primary key."""
    changes = {name: value for name, value in row.items() if name not in table.primary_key.columns}
    statement = upsert(connection, table).values(row)
    connection.execute(statement.on_conflict_do_update(index_elements=table.primary_key, set_=changes))


def outage(error: BaseException) -> str | None:
    """The cause, if the storage is at fault and not the request. A driver's own words can quote data."""
    if isinstance(error, OSError):
        return _DISK_FULL if error.errno in (errno.ENOSPC, errno.EDQUOT) else None
    if not isinstance(error, DBAPIError) or not (isinstance(error, OperationalError) or error.connection_invalidated):
        return None
    code = getattr(error.orig, "sqlite_errorname", None) or getattr(error.orig, "sqlstate", None)
    if isinstance(error.orig, PoolTimeoutError) or code in ("SQLITE_BUSY", "40P01"):
        return "the database is too busy"
    return _DISK_FULL if code in ("SQLITE_FULL", "53100") else "the database is not available"


def _parsed(url: str) -> URL:
    with suppress(ArgumentError, ValueError):
        parsed = make_url(url)
        if parsed.drivername in ("postgres", "postgresql", "postgresql+psycopg"):
            return parsed.set(drivername="postgresql+psycopg", query={**_PATIENCE, **parsed.query})
        if parsed.drivername == "sqlite" and parsed.database:
            return parsed
    raise InputError("`database_url` must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///PATH")


class Database:
    def __init__(self, url: str, connections: int = 24) -> None:
        """`connections` are kept open. PostgreSQL gets no more than these, since it has few to share."""
        address = _parsed(url)
        self.file = Path(address.database or "") if address.drivername == "sqlite" else None
        self.engine = create_engine(
            address,
            hide_parameters=True,  # They are patient data, and SQLAlchemy would put them in its errors.
            pool_size=connections,
            max_overflow=-1 if self.file else 0,
            pool_use_lifo=True,
            pool_pre_ping=not self.file,
        )
        self._writer: AbstractContextManager[object] = nullcontext()
        if self.file:
            self._reader = self.engine
            # SQLite waits for its write lock by sleeping. Threads of one process queue here instead, and wake at once.
            self._writer = threading.RLock()
            event.listen(self.engine, "do_connect", self._create_private)
            event.listen(self.engine, "connect", self._configure_sqlite)
            event.listen(self.engine, "begin", _begin_sqlite)
        else:
            self._reader = self.engine.execution_options(isolation_level="REPEATABLE READ")

    def read(self) -> Connection:
        """One moment's view, from its first statement on, as a context manager. Nothing done in it is committed."""
        return _connect(self._reader)

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """A transaction that is on disk when the block ends, or undone if the block raises."""
        with self._writer, _connect(self.engine) as connection, connection.execution_options(writes=True).begin():
            yield connection

    def files(self) -> list[Path]:
        """Those of SQLite that exist now, and hold data."""
        return [path for end in ("", "-wal", "-shm") if self.file and (path := Path(f"{self.file}{end}")).exists()]

    def is_starting(self) -> str | None:
        """The cause, if PostgreSQL does not answer or is not ready. One that refuses this user is not waited for."""
        try:
            with self.opening():
                self.read().close()
        except UnavailableError as error:
            if not self.file and ("FATAL" not in str(error) or "the database system is" in str(error)):
                return str(error)
        return None

    def identity(self) -> object:
        """Equal for two addresses that lead to the same tables."""
        if self.file:
            return self.file.resolve()
        place = select(func.pg_postmaster_start_time(), func.current_database(), func.current_schema())
        with self.opening(), self.read() as connection:
            return tuple(connection.execute(place).one())

    def scrub(self) -> None:
        """After an erasure, drop the deleted rows from SQLite's write-ahead log too. Raises if a reader outlasts it."""
        if self.file is not None:
            with self._writer, self.engine.raw_connection() as raw:
                deadline, cursor = time.monotonic() + _BUSY_SECONDS, raw.cursor()
                while True:
                    cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                    if not cursor.fetchall()[0][0]:
                        return
                    if time.monotonic() >= deadline:
                        raise UnavailableError(
                            "the data is deleted, but a long reader such as a backup keeps it in the database's "
                            "files; ask again when that has ended"
                        )
                    time.sleep(0.05)  # SQLite waits for readers, but not for another process's checkpoint.

    def migrate(self, versions: Path, on_creation: Callable[[Connection], None] | None = None) -> None:
        """Bring the schema up to date in one transaction, in which `on_creation` runs if the database was empty."""
        with self.changing_schema() as connection:
            found = schema_revision(connection)
            if _revisions(versions)[-1:] != [found]:
                upgrade(connection, versions)
            if found is None and on_creation:
                on_creation(connection)

    @contextmanager
    def changing_schema(self) -> Iterator[Connection]:
        """A write transaction for which any other process that opens the database waits."""
        with self.opening(), self.write() as connection:
            if not self.file:
                connection.execute(
                    select(func.pg_advisory_xact_lock(_SCHEMA_LOCK, func.hashtext(func.current_schema())))
                )
            yield connection

    @contextmanager
    def opening(self) -> Iterator[None]:
        """Say to the admin why the database cannot be used. No patient data has been sent when connecting fails."""
        try:
            yield
        except DBAPIError as error:
            is_early = error.statement is None or error.statement.lstrip().startswith(("BEGIN", "CREATE"))
            cause = str(error.orig).partition("\n")[0] if is_early else outage(error)
            if cause is None:
                raise
            place = self.file or self.engine.url.set(drivername="postgresql", query={}).render_as_string()
            raise UnavailableError(f"cannot use the database {place}: {cause}") from None

    def _create_private(self, *_: object) -> None:
        """SQLite gives its other files the mode of this one. Closing a file that exists would drop SQLite's locks."""
        with suppress(OSError):
            os.mknod(str(self.file), stat.S_IFREG | 0o600)

    def _configure_sqlite(self, driver: Any, _: object) -> None:
        driver.isolation_level = None
        driver.execute(f"PRAGMA busy_timeout={round(_BUSY_SECONDS * 1000)}")
        if driver.execute("PRAGMA journal_mode").fetchone()[0] != "wal":
            # Two processes that both switch to WAL would fail at once instead of waiting for each other.
            with Path(f"{self.file}.lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                driver.execute("PRAGMA journal_mode=WAL")
        driver.execute(f"PRAGMA journal_size_limit={WAL_BYTES}")
        for pragma in ("synchronous=FULL", "foreign_keys=ON", "secure_delete=ON", "cache_size=-32768"):
            driver.execute(f"PRAGMA {pragma}")


def _begin_sqlite(connection: Connection) -> None:
    # A transaction that reads and then writes must take the lock first, or it fails when another has written since.
    connection.exec_driver_sql("BEGIN IMMEDIATE" if connection.get_execution_options().get("writes") else "BEGIN")


def _connect(engine: Engine) -> Connection:
    try:
        return engine.connect()
    except PoolTimeoutError as error:
        # Callers tell an outage, which passes, from a fault by this type.
        raise OperationalError(None, None, error) from None


def in_chunks(keys: Collection[str], size: int = 5000) -> Iterator[list[str]]:
    """The keys in order, in lists short enough to be one query's parameters."""
    ordered = sorted(keys)
    return (ordered[start : start + size] for start in range(0, len(ordered), size))
