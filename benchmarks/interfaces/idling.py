"""How long a site takes to start, and the memory of all its processes once a day's work is over."""

import time
from functools import partial

from benchmarks.interfaces import nodes
from benchmarks.interfaces.costs import Cost, families, megabytes
from benchmarks.interfaces.rows import PATIENTS, Bench, Row

_IDLE_SECONDS = 7


def idle(bench: Bench, lightweight: bool) -> Cost:
    """The work is a bundle of 100 patients, a federated run, local models, rescoring everyone, and pages."""
    site = nodes.joined_site(bench)
    seconds = site.restart(CAREVEIL_NODE_LIGHTWEIGHT=str(lightweight))
    cpu = sum(sum(process.cpu_times()[:2]) for process in families([site.process]))
    site.send(nodes.bundle(nodes.cohort(bench)[:100]))
    nodes.train(bench)
    listed = site.edge_api.post("/api/v1/patients/search", json={}).json()["patients"]
    tabs = [f"/patients/{each['patient']}{tab}" for each in listed[:5] for tab in ("", "/why", "/help")]
    for path in ("/", "/population", "/models", "/site", *tabs):
        site.browser.get(path)
    time.sleep(_IDLE_SECONDS)
    sizes = [process.memory_full_info() for process in families([site.process])]
    shared, summed = (megabytes(sum(getattr(each, kind) for each in sizes)) for kind in ("pss", "rss"))
    return Cost(seconds, cpu, f"{shared} idle; RSS {summed}")


ROWS = [
    Row("Start and idle, default site", "command", PATIENTS, partial(idle, lightweight=False)),
    Row("Start and idle, lightweight site", "command", PATIENTS, partial(idle, lightweight=True)),
]
