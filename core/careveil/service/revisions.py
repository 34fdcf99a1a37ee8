"""A database's schema, through Alembic. A service's revisions are the files in its `migrations` folder."""

import threading
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection, MetaData, inspect, text

from careveil.errors import InputError

if TYPE_CHECKING:
    from alembic.config import Config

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
    return connection.scalar(text("SELECT version_num FROM alembic_version")) if is_begun else None


def upgrade(connection: Connection, versions: Path, revision: str = "head") -> None:
    from alembic import command
    from alembic.util import CommandError

    with _migrating:
        try:
            command.upgrade(alembic_config(versions, connection), revision)
        except CommandError as error:
            raise InputError(f"{_NEWER} ({error})") from None


def newest_revision(versions: Path, found: str) -> str | None:
    """What a database that is at the revision `found` would be migrated to."""
    from alembic.script import ScriptDirectory

    scripts = ScriptDirectory.from_config(alembic_config(versions, None))
    if all(script.revision != found for script in scripts.walk_revisions()):
        raise InputError(f"{_NEWER} (schema {found})")
    return scripts.get_current_head()
