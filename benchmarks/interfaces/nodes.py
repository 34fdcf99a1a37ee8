"""A cloud and a site, as their commands run them, with patients who came in as FHIR and a federated model."""

import json
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import httpx
import psutil
from sqlalchemy import func, select

from benchmarks.interfaces.costs import Cost, requests
from benchmarks.interfaces.rows import Bench, shared
from benchmarks.serving import COMMAND
from careveil.roles import Role
from careveil.study import amended, read_study
from careveil.wire.protocol import OPEN
from careveil_cli.demo import fhir
from careveil_cli.demo.cohort import HOSPITALS, Patient, make_cohort
from careveil_cli.nodes import SITE_SERVICES, free_ports, init_cloud, init_site
from careveil_cloud.app import CloudApp
from careveil_cloud.runs.status import status
from careveil_cloud.runs.submission import submit
from careveil_cloud.schema import jobs as cloud_jobs
from careveil_cloud.sites.enrolment import invite
from careveil_edge.app import EdgeApp
from careveil_edge.model_list import held_models
from careveil_edge.predictions.ensembles.schedule import due
from careveil_edge.schema import jobs
from careveil_edge.studies.policy import change_policy
from testbed.cluster import AMPLE, introduce

HOSPITAL = replace(HOSPITALS[0], seed=9, wearable_share=0)
STUDY = "quality-of-life"
REPEATS = 15

_PATIENTS_A_BUNDLE = 500
_PATIENCE_SECONDS = 180
_EPSILON = 30
"""At 3, the small site's patients are too few for a model to be promoted."""


class Node(ExitStack):
    """`careveil KIND serve`, with its log beside its directory."""

    def start(self, kind: str, directory: Path, *options: str, **environment: str) -> None:
        log = self.enter_context(directory.with_suffix(".log").open("a"))
        words = [*COMMAND, kind, "serve", str(directory), *options]
        self.process = self.enter_context(psutil.Popen(words, stderr=log, env=os.environ | environment))
        self.callback(self.process.terminate)

    def wait_until(self, holds: Callable[[], object], pause: float = 0.1) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(httpx.TransportError):
                if holds():
                    return
            time.sleep(pause)
        raise RuntimeError("a node has stopped or is stuck; --keep keeps its log")


def client(url: str, token: str | None = None) -> httpx.Client:
    """It raises for every answer that is an error."""

    def check(answer: httpx.Response) -> None:
        if answer.is_error:
            raise RuntimeError(f"{answer.url.path}: {answer.status_code} {answer.read()[:500]!r}")

    headers = {"Authorization": f"Bearer {token}"} if token else {}
    options: dict[str, Any] = {"follow_redirects": True, "trust_env": False, "event_hooks": {"response": [check]}}
    return httpx.Client(base_url=url, headers=headers, timeout=_PATIENCE_SECONDS, **options)


class RunningCloud(Node):
    def __init__(self, bench: Bench) -> None:
        super().__init__()
        bench.push(self)
        self._enrolled: list[EdgeApp] = []
        init_cloud(directory := bench.folder / "cloud", None, free_ports(1)[0])
        self.service = self.enter_context(closing(CloudApp(directory)))
        self.token = self.service.tokens.issue("researcher", [Role.RESEARCHER], timedelta(days=1))
        self.api = self.enter_context(client(self.service.settings.base_url, self.token))
        self.start("cloud", directory)
        self.wait_until(lambda: self.api.get("/readyz"))

    def enrol(self, edge: EdgeApp) -> None:
        edge.uplink.join(invite(self.service, edge.node_name, "admin"), "admin")
        change_policy(edge, "admin", approve_epsilon=_EPSILON, limit_epsilon=1000, **AMPLE)
        self._enrolled.append(edge)
        introduce(self.service, self._enrolled)

    def settle(self) -> None:
        """Until it has made the surrogates of its last model."""

        def is_done() -> bool:
            with self.service.database.read() as connection:
                return {*connection.scalars(select(cloud_jobs.c.state))} <= {"done", "failed"}

        self.wait_until(is_done)

    def see_through(self, run: str) -> None:
        self.wait_until(lambda: status(self.service, run).state not in OPEN)
        if (ended := status(self.service, run)).state != "finished":
            raise RuntimeError(ended.reason)


def new_site(directory: Path, *, fit: bool = True) -> Path:
    gateway = {"identifier_synonyms": ["NORTH", "urn:oid:1.2.3", "urn:careveil:device-user"]}
    init_site(
        directory, None, free_ports(3), HOSPITAL.identifier_system, gateway=gateway, edge={"predictions": {"fit": fit}}
    )
    return directory


class RunningSite(Node):
    def __init__(self, bench: Bench) -> None:
        super().__init__()
        bench.push(self)
        self.directory = new_site(bench.folder / "north")
        self.edge = bench.enter_context(closing(EdgeApp(self.directory)))
        self._token = self.edge.tokens.issue("benchmark", Role, timedelta(days=1))
        self.gateway, self.edge_api, self.browser = (
            bench.enter_context(client(self.edge.neighbour_url(name), None if name == "dashboard" else self._token))
            for name in SITE_SERVICES
        )
        self.restart()

    def restart(self, **environment: str) -> float:
        """Returns how long it took to be ready."""
        self.close()
        start = time.perf_counter()
        self.start("site", self.directory, **environment)
        self.wait_until(lambda: all(each.get("/readyz") for each in (self.gateway, self.edge_api, self.browser)))
        ready = time.perf_counter() - start
        self.browser.cookies.clear()
        self.read_csrf("/sign-in")
        self.post("/sign-in", token=self._token)
        self.read_csrf("/")
        return ready

    def read_csrf(self, path: str) -> None:
        self._csrf = re.findall(r'name="csrf" value="([^"]+)"', self.browser.get(path).text)[0]

    def post(self, path: str, **fields: str) -> None:
        self.browser.post(path, data={"csrf": self._csrf, **fields})

    def send(self, body: bytes) -> None:
        self.gateway.post("/fhir", content=body, headers={"Content-Type": "application/fhir+json"})

    def has_jobs(self) -> bool:
        with self.edge.database.read() as connection:
            return bool(connection.scalar(select(func.count()).select_from(jobs)))

    def settle(self) -> None:
        """Until the site has fitted its own models, and scored everyone with them."""

        def has_settled() -> bool:
            with self.edge.database.read() as connection:
                return not due(self.edge, connection) and not self.has_jobs()

        self.wait_until(has_settled, pause=0.5)

    def timed(self, ask: Callable[[int], object], repeats: int = REPEATS, *others: Node) -> Cost:
        self.settle()
        return requests([node.process for node in (self, *others)], ask, repeats)


cloud, empty_site = shared(RunningCloud), shared(RunningSite)


@shared
def cohort(bench: Bench) -> list[Patient]:
    return make_cohort(HOSPITAL, datetime.now(UTC).date(), bench.size.patients)


def bundle(patients: list[Patient]) -> bytes:
    return json.dumps(fhir.transaction(it for patient in patients for it in fhir.record(HOSPITAL, patient))).encode()


def in_batches(patients: list[Patient]) -> Iterator[list[Patient]]:
    return (patients[first : first + _PATIENTS_A_BUNDLE] for first in range(0, len(patients), _PATIENTS_A_BUNDLE))


@shared
def admitted(bench: Bench) -> Cost:
    bodies = [bundle(some) for some in in_batches(cohort(bench))]
    return empty_site(bench).timed(lambda _: [empty_site(bench).send(body) for body in bodies], 1)


@shared
def filled_site(bench: Bench) -> RunningSite:
    admitted(bench)
    return empty_site(bench)


@shared
def joined_site(bench: Bench) -> RunningSite:
    cloud(bench).enrol(filled_site(bench).edge)
    return filled_site(bench)


def train(bench: Bench) -> None:
    """A private run of the ready study at this site alone, until its model has arrived and everyone is scored."""
    site = joined_site(bench)

    def held() -> set[str]:
        with site.edge.database.read() as connection:
            return {each.id for each in held_models(connection) if each.id.startswith(STUDY)}

    before, study = held(), amended(read_study(STUDY), privacy={"min_sites": 1, "epsilon": _EPSILON})
    cloud(bench).see_through(submit(cloud(bench).service, study, "researcher", sites=[site.edge.node_name]))
    site.wait_until(lambda: held() - before)
    site.settle()


@shared
def trained(bench: Bench) -> Cost:
    return joined_site(bench).timed(lambda _: train(bench), 1, cloud(bench))


@shared
def site(bench: Bench) -> RunningSite:
    trained(bench)
    return joined_site(bench)


def named(bench: Bench, turn: int) -> dict[str, str]:
    return {"value": cohort(bench)[turn].record_number}
