import gc
import os
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, settings

from testbed.needs import need

pytest.register_assert_rewrite("tests.support")
# The modules with fixtures that any test may ask for.
pytest_plugins = [
    *(f"testbed.servers.{name}" for name in ("kafka", "keycloak", "kubernetes", "postgresql", "redis")),
    "tests.support.record_system",
    *(
        f"tests.support.{name}"
        for name in ("backups", "browser", "consortium", "fhir_server", "gateway", "nodes", "serving", "stores")
    ),
]


def _paths(*names):
    return [Path(__file__).parent.joinpath(name).resolve(strict=True) for name in names]


STORING = _paths("cloud", "edge", "core/service")
WHOLE_SYSTEMS = _paths("deployment", "fuzz", "operation", "released", "system")
OTHER_PROGRAMS = ("browser", "java", "kafka", "keycloak")

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=50, database=None, suppress_health_check=list(HealthCheck)
)
EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 2000))
settings.register_profile("fuzz", deadline=None, max_examples=EXAMPLES, suppress_health_check=list(HealthCheck))
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))


def pytest_addoption(parser):
    parser.addoption(
        "--database",
        choices=["sqlite", "postgresql"],
        default="sqlite",
        help="With postgresql, each node that a test sets up keeps its records there, and a cloud's broker is Redis.",
    )


def pytest_itemcollected(item):
    """Marks tests by their folder and by what they need. Any other test that is `slow` or `storing` says so itself."""
    if any(map(item.path.is_relative_to, WHOLE_SYSTEMS)) or any(map(item.get_closest_marker, OTHER_PROGRAMS)):
        item.add_marker(pytest.mark.slow)
    if {"make_node", "tmp_path", "tmp_path_factory"} & set(item.fixturenames) and any(
        map(item.path.is_relative_to, STORING)
    ):
        item.add_marker(pytest.mark.storing)


def pytest_runtest_setup(item):
    if item.get_closest_marker("neural"):
        need(find_spec("tensorflow"), "the `neural` extra")


def pytest_collection_modifyitems(config, items):
    if config.getoption("database") == "postgresql":
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("embedded")])
        items[:] = [item for item in items if not item.get_closest_marker("embedded")]


def pytest_configure():
    """With every library loaded, Python's usual pace of garbage collection took a thirteenth of the tests' time."""
    gc.set_threshold(30_000, 10, 10)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _migrations_replayed():
    """Alembic took two fifths of a small test. So a service's empty database gets the SQL that its first one got."""
    from sqlalchemy import event

    from careveil.service import database

    upgrade, scripts = database.upgrade, {}

    def replaying(connection, versions, *others):
        if others or not versions.parent.name.startswith("careveil_") or database.schema_revision(connection):
            return upgrade(connection, versions, *others)
        key, script = (connection.dialect.name, versions), []

        def record(_connection, _cursor, statement, parameters, *_):
            if not statement.lstrip().startswith(("SELECT", "PRAGMA")):
                script.append((statement, parameters))

        if key in scripts:
            for statement, parameters in scripts[key]:
                connection.exec_driver_sql(statement, parameters)
            return None
        event.listen(connection, "before_cursor_execute", record)
        upgrade(connection, versions)
        event.remove(connection, "before_cursor_execute", record)
        scripts[key] = script
        return None

    with patch.object(database, "upgrade", replaying):
        yield


@pytest.fixture(scope="session", autouse=True)
def _chosen_database(request):
    if request.config.getoption("database") == "sqlite":
        yield
        return
    from testbed.servers.production import nodes_on_servers

    with nodes_on_servers(request.getfixturevalue("postgresql"), request.getfixturevalue("redis")):
        yield
