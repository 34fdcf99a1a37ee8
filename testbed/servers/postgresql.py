"""A real PostgreSQL on a free loopback port, which a test may also crash and start again."""

import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import pytest

from careveil_cli.nodes import free_ports
from testbed.needs import need


def _programs():
    found = shutil.which("pg_ctl") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None)
    need(found, "PostgreSQL; .ci/servers/postgresql installs it")
    return Path(found).resolve().parent


class PostgreSQL(ExitStack):
    """It sorts text as English does, like most servers and unlike SQLite."""

    def __init__(self, **settings):
        super().__init__()
        self._programs, self._names, [self.port] = _programs(), count(), free_ports(1)
        self._home = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="postgresql-")))
        self._user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        if self._user:
            shutil.chown(self._home, self._user)
        sorting = ["--encoding=UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=en"]
        self._run("initdb", "--auth=trust", "--username=careveil", "--no-sync", *sorting)
        place = {"port": self.port, "listen_addresses": "127.0.0.1", "unix_socket_directories": ""}
        with (self._home / "data" / "postgresql.conf").open("a") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in (place | settings).items())
        self.start()
        self.callback(self.crash)

    def start(self):
        self._run("pg_ctl", "start", "--wait", "--log", self._home / "log")
        self.pid = int((self._home / "data" / "postmaster.pid").read_text().split()[0])

    def crash(self):
        """Stop with no checkpoint, and with no word to any client."""
        if (self._home / "data" / "postmaster.pid").exists():
            self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    def new_url(self):
        """Of an empty schema, which is quicker to make than a database."""
        import psycopg

        url, name = f"postgresql://careveil@127.0.0.1:{self.port}/postgres", f"node_{next(self._names)}"
        with psycopg.connect(url) as connection:
            connection.execute(f"CREATE SCHEMA {name}")
        return f"{url}?options=-csearch_path%3D{name}"

    def _run(self, program, *arguments):
        command = [self._programs / program, "--pgdata", self._home / "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._home, stdout=subprocess.DEVNULL, check=True)


@pytest.fixture(scope="session")
def postgresql():
    with PostgreSQL(fsync="off", full_page_writes="off", jit="off", max_connections=500) as server:
        yield server


@pytest.fixture
def own_postgresql():
    """With the settings that it comes with."""
    with PostgreSQL() as server:
        yield server
