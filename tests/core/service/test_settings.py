import pytest

from careveil.errors import ConflictError, InputError
from careveil.service.settings import ServiceSettings, write_settings


def test_a_service_binds_to_loopback_unless_told_otherwise(make_node):
    assert ServiceSettings.load(make_node("north", edge={}), "edge").host == "127.0.0.1"


def test_the_environment_overrides_the_file(make_node, monkeypatch):
    monkeypatch.setenv("CAREVEIL_EDGE_PORT", "9000")
    assert ServiceSettings.load(make_node("north", edge={}), "edge").base_url == "http://127.0.0.1:9000"


def test_a_misspelt_setting_is_named(make_node):
    with pytest.raises(InputError, match=r"\[edge\]: thraeds"):
        ServiceSettings.load(make_node("north", edge={"thraeds": 4}), "edge")


def test_a_node_is_never_overwritten(make_node):
    with pytest.raises(ConflictError):
        write_settings(make_node("north"), {})


def test_settings_of_a_later_format_are_refused(tmp_path):
    (tmp_path / "settings.toml").write_text("version = 2\n[edge]\nport = 1\n")
    with pytest.raises(InputError, match="found 2"):
        ServiceSettings.load(tmp_path, "edge")
