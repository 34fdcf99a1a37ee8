"""Encrypted prediction through the real services, beside the library call. All times are wall-clock.

A cloud, one worker and an edge node run as processes on loopback, with SQLite and the folder broker. The models are
trained on WDBC and hosted, so each request is also charged to a durable quota.
"""

import io
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

import httpx
import numpy as np
import polars as pl
from xgboost import XGBClassifier

from benchmarks import encrypted_models
from benchmarks.report import duration, median_seconds, print_table
from careveil import Model, he
from careveil.model.arrays import Floats
from careveil.roles import Role
from careveil_cli.nodes import free_ports, init_cloud, init_site
from careveil_cloud.hosting.publishing import Terms, publish
from careveil_cloud.service import Cloud
from careveil_cloud.sites.enrolment import invite
from careveil_edge.encrypted.model import EncryptedModel
from careveil_edge.service import Edge

COMMAND = [sys.executable, "-m", "careveil_cli"]


@contextmanager
def running(*arguments: object) -> Iterator[None]:
    with subprocess.Popen([*COMMAND, *map(str, arguments)], stderr=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.terminate()


def await_ready(url: str) -> None:
    for _ in range(600):
        with suppress(httpx.TransportError):
            httpx.get(f"{url}/readyz", trust_env=False).raise_for_status()
            return
        time.sleep(0.1)
    raise SystemExit(f"{url} did not start")


def one_patient(edge: Edge, web: httpx.Client, name: str, model: Model, row: Floats) -> list[str]:
    circuit = he.compile(model, protection=he.Protection())
    client = he.Client(circuit.spec)
    server = he.Server(circuit, client.evaluation_keys())
    remote = EncryptedModel.from_cloud(edge, name)

    def through_edge() -> Floats:
        answer = web.post("/api/v1/encrypted-predictions", json={"model": name, "values": row.tolist()})
        return np.array(answer.raise_for_status().json()["predictions"])

    np.testing.assert_allclose(through_edge(), model.predict(row), atol=1e-3)
    library, cloud, both = median_seconds(
        lambda: client.decrypt(server.evaluate(client.encrypt(row))),
        lambda: remote.scores(row),
        through_edge,
        repeats=60,
        clock=time.perf_counter,
    )
    return [name, *map(duration, (library, cloud, both, both - library))]


def by_command(site: Path, name: str, model: Model, x: Floats, rows: int) -> list[str]:
    """The first run also has the circuit compiled, and makes and uploads its keys."""
    x = np.resize(x, (rows, x.shape[1]))
    table, file = site.parent / "table.csv", site.parent / "clear.model"
    pl.DataFrame(x).write_csv(table)
    file.write_bytes(model.to_bytes())

    def timed(*arguments: object) -> str:
        start = time.perf_counter()
        printed = subprocess.run([*COMMAND, "site", "predict", *map(str, arguments)], capture_output=True, check=True)
        seconds = time.perf_counter() - start
        found = pl.read_csv(io.BytesIO(printed.stdout))["prediction"]
        np.testing.assert_allclose(found, model.predict(x)[:, 0], atol=1e-3)
        return duration(seconds)

    return [name, f"{rows:,}", timed(site, file, table, "--clear"), timed(site, name, table), timed(site, name, table)]


def main() -> None:
    x, y = encrypted_models.wdbc()
    trees = XGBClassifier(n_estimators=6, max_depth=2, n_jobs=1).fit(x, y)
    models = {
        "logistic": encrypted_models.logistic(x, y),
        "mlp-30-16-1": encrypted_models.square_network(x, y),
        "six-trees": Model.from_estimator(trees, encrypted_models.bounds(x)),
    }
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        port, *ports = free_ports(4)
        init_cloud(root / "cloud", None, port)
        init_site(root / "site", None, ports)
        cloud, edge = (
            stack.enter_context(closing(Cloud(root / "cloud"))),
            stack.enter_context(closing(Edge(root / "site"))),
        )
        stack.enter_context(running("cloud", "serve", cloud.directory))
        stack.enter_context(running("site", "serve", edge.directory, "--only", "edge"))
        for name, model in models.items():
            publish(cloud, name, model.to_bytes(), Terms(quota=10**6), "benchmark")
        await_ready(cloud.settings.base_url)
        await_ready(edge.settings.base_url)
        edge.uplink.join(invite(cloud, "site", "benchmark"), "benchmark")
        headers = {"Authorization": f"Bearer {edge.tokens.issue('benchmark', [Role.CLINICIAN])}"}
        web = stack.enter_context(
            httpx.Client(base_url=edge.settings.base_url, headers=headers, trust_env=False, timeout=120)
        )
        print_table(
            "One encrypted patient over HTTP",
            ["Model", "Library", "Site's Python to the cloud", "Through edge and cloud", "More than the library"],
            (one_patient(edge, web, name, model, x[0]) for name, model in models.items()),
        )
        print_table(
            "A table through `careveil site predict`, start-up included",
            ["Model", "Patients", "In the clear", "Encrypted, first time", "Encrypted, again"],
            (
                by_command(edge.directory, name, model, x, rows)
                for name, model in models.items()
                for rows in (100, 20_000)
            ),
        )


if __name__ == "__main__":
    main()
