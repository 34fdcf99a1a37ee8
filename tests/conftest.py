import os

import pytest
from hypothesis import HealthCheck, settings

from careveil.service.settings import write_settings
from careveil_cli.nodes import free_ports
from tests.servers.postgresql import own_postgresql, postgresql  # noqa: F401
from tests.servers.production import nodes_on_servers
from tests.servers.redis import own_redis, redis  # noqa: F401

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


def pytest_collection_modifyitems(config, items):
    if config.getoption("database") == "postgresql":
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("embedded")])
        items[:] = [item for item in items if not item.get_closest_marker("embedded")]


@pytest.fixture(scope="session", autouse=True)
def _chosen_database(request):
    if request.config.getoption("database") == "sqlite":
        yield
        return
    with nodes_on_servers(request.getfixturevalue("postgresql"), request.getfixturevalue("redis")):
        yield


@pytest.fixture
def make_node(tmp_path):
    """Makes a node's directory: `make_node("north", edge={...}, gateway={})` has those sections, on free ports."""

    def make(name, **sections):
        ports = free_ports(len(sections))
        listed = {key: {"port": port, **values} for (key, values), port in zip(sections.items(), ports, strict=True)}
        write_settings(tmp_path / name, {"node": {"name": name}, **listed})
        return tmp_path / name

    return make
