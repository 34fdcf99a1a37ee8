import pytest

from careveil.errors import ConflictError, InputError
from careveil.service.settings import Address, ServiceSettings, write_settings
from careveil_edge.settings import EdgeSettings
from careveil_gateway.settings import GatewaySettings


def test_a_service_binds_to_loopback_unless_told_otherwise(make_node):
    assert ServiceSettings.load(make_node("north", edge={}), "edge").host == "127.0.0.1"


@pytest.mark.parametrize("name", ["host", "mllp__host", "database_url"])
def test_an_empty_variable_neither_opens_every_interface_nor_begins_another_database(make_node, monkeypatch, name):
    node = make_node("north", gateway={"mllp": {"senders": {"lab": ["127.0.0.1"]}}})
    monkeypatch.setenv(f"CAREVEIL_GATEWAY_{name.upper()}", "")
    with pytest.raises(InputError, match=name.replace("__", ".")):
        GatewaySettings.load(node, "gateway")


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


def test_the_environment_overrides_one_setting_of_a_table(make_node, monkeypatch):
    monkeypatch.setenv("CAREVEIL_EDGE_UPLINK__PROXY", "http://proxy.example:3128")
    uplink = EdgeSettings.load(make_node("north", edge={"uplink": {"url": "https://cloud.example"}}), "edge").uplink
    assert (uplink.url, uplink.proxy) == ("https://cloud.example", "http://proxy.example:3128")


def test_a_table_in_the_environment_must_be_json(make_node, monkeypatch):
    monkeypatch.setenv("CAREVEIL_EDGE_UPLINK", "proxy = none")
    with pytest.raises(InputError, match=r"CAREVEIL_EDGE_.*uplink.*JSON"):
        EdgeSettings.load(make_node("north", edge={}), "edge")


def test_secrets_come_from_files_named_in_the_settings_or_the_environment(make_node, monkeypatch, tmp_path):
    node = make_node("north", edge={"database_url": "file:database"})
    (node / "database").write_bytes(b"postgresql://edge:hunter2@db/edge\r\n")
    (tmp_path / "proxy").write_text("http://user:hunter2@proxy.example\n")
    monkeypatch.setenv("CAREVEIL_EDGE_UPLINK__PROXY", f"file:{tmp_path / 'proxy'}")
    settings = EdgeSettings.load(node, "edge")
    assert settings.database_url == "postgresql://edge:hunter2@db/edge"
    assert settings.uplink.proxy == "http://user:hunter2@proxy.example"


def test_a_missing_secret_stops_its_own_service_and_no_neighbour(make_node):
    node = make_node("north", edge={"database_url": "file:database"})
    assert Address.load(node, "edge").host == "127.0.0.1"
    with pytest.raises(InputError, match=r"edge\.database_url is to be read from .*database: No such file"):
        EdgeSettings.load(node, "edge")
