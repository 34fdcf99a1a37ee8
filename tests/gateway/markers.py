"""Looking for a planted marker, and for the test patient's identity, wherever neither may be."""

from careveil.service.logs import JsonLines
from tests.gateway.hospital import careveil

MARKER = "Zyxwq90817"
SECRETS = (MARKER, "Annika", "Müller", "Elm Street", "1961-05-17", "19610517")


def assert_nowhere(hospital, said, caplog):
    """Not in what was said, the logs, the metrics, or the files of the edge node and the gateway."""
    texts = [said, hospital.client.get("/metrics").text, *map(JsonLines("gateway").format, caplog.records)]
    everything = ("".join(texts).encode() + hospital.stored_bytes("edge") + hospital.stored_bytes("gateway")).lower()
    assert [secret for secret in SECRETS if secret.encode().lower() in everything] == []


def said_by_commands(hospital, path, *options):
    imported = careveil("site", "import", hospital.directory, path, *options, exit_code=None)
    return imported.output + careveil("redact", path, *options, exit_code=None).output
