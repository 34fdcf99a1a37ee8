import os

import pytest
from hypothesis import HealthCheck, settings

from careveil.service.settings import write_settings
from careveil_cli.nodes import free_ports

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=50, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile("fuzz", deadline=None, max_examples=2000, suppress_health_check=list(HealthCheck))
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))


@pytest.fixture
def make_node(tmp_path):
    """Makes a node's directory: `make_node("north", edge={...}, gateway={})` has those sections, on free ports."""

    def make(name, **sections):
        ports = free_ports(len(sections))
        listed = {key: {"port": port, **values} for (key, values), port in zip(sections.items(), ports, strict=True)}
        write_settings(tmp_path / name, {"node": {"name": name}, **listed})
        return tmp_path / name

    return make
