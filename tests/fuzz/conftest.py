import pytest

from tests.fuzz.world import World


@pytest.fixture(scope="package")
def world(tmp_path_factory):
    with World(tmp_path_factory.mktemp("world")) as world:
        yield world
