"""A patient's rights, the ledger, the audit log, and looking after a site."""

from functools import partial
from pathlib import Path

from benchmarks.interfaces import nodes
from benchmarks.interfaces.costs import Cost, command
from benchmarks.interfaces.pages import page
from benchmarks.interfaces.rows import AT_A_SITE, PATIENTS, Bench, Row, shared

_RIGHTS = {"Export a patient": "export", "Opt out": "opt-out", "Erase": "erase"}


def at_the_site(bench: Bench, verb: str, *words: object) -> Cost:
    (site := nodes.site(bench)).settle()
    return command("site", verb, site.directory, *words)


def right_by_command(bench: Bench, verb: str) -> Cost:
    return at_the_site(bench, verb, nodes.named(bench, -1)["value"])


def right_over_http(bench: Bench, verb: str) -> Cost:
    site = nodes.site(bench)
    return site.timed(lambda turn: site.gateway.post(f"/api/v1/patients/{verb}", json=nodes.named(bench, -2 - turn)), 5)


def of_the_edge_node(bench: Bench, method: str, path: str) -> Cost:
    site = nodes.site(bench)
    return site.timed(lambda _: site.edge_api.request(method, f"/api/v1/{path}"), 5)


def verified_on_the_page(bench: Bench) -> Cost:
    site = nodes.site(bench)
    return site.timed(lambda _: site.post("/site/audit/verify"), 5)


@shared
def backup(bench: Bench) -> tuple[Cost, Path, str]:
    (passphrase := bench.new("passphrase")).write_text("of no worth, as all the patients are synthetic")
    file, option = bench.new("site.backup"), f"--passphrase-file={passphrase}"
    return at_the_site(bench, "backup", file, option), file, option


ROWS = [
    *(
        row
        for feature, verb in _RIGHTS.items()
        for row in (
            Row(feature, "command", AT_A_SITE, partial(right_by_command, verb=verb)),
            Row(feature, "HTTP", AT_A_SITE, partial(right_over_http, verb=verb)),
        )
    ),
    Row("Ledger", "command", PATIENTS, partial(at_the_site, verb="ledger")),
    Row("Ledger", "HTTP", PATIENTS, partial(of_the_edge_node, method="GET", path="site/budget")),
    page("Ledger", "/site"),
    page("Read the audit log", "/site/audit"),
    Row("Verify the audit logs", "command", PATIENTS, partial(at_the_site, verb="audit")),
    Row("Verify the audit logs", "HTTP", PATIENTS, partial(of_the_edge_node, method="POST", path="audit/verify")),
    Row("Verify the audit logs", "page", PATIENTS, verified_on_the_page),
    Row("Check", "command", PATIENTS, partial(at_the_site, verb="check")),
    Row("Back up", "command", PATIENTS, lambda bench: backup(bench)[0]),
    Row(
        "Restore", "command", PATIENTS, lambda bench: command("site", "restore", bench.new("site"), *backup(bench)[1:])
    ),
]
