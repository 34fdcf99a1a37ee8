"""The most memory that each container's command takes under load, from which the charts' resources are set."""

import argparse
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import httpx
import numpy as np
import psutil

from benchmarks.encrypted_models import square_network, wdbc
from benchmarks.report import print_table, size
from careveil.federation.simulation import amended
from careveil.roles import Role
from careveil.study import read_study
from careveil_cli.demo import fhir
from careveil_cli.demo.cohort import HOSPITALS
from careveil_cli.demo.hospital import DemoHospital
from careveil_cli.nodes import SITE_SERVICES, free_ports, init_cloud, init_site
from careveil_cloud.runs.state import OPEN
from careveil_cloud.runs.status import status
from careveil_cloud.runs.submission import submit
from careveil_cloud.service import Cloud
from careveil_cloud.sites.enrolment import invite
from careveil_edge.encrypted.model import EncryptedModel
from careveil_edge.studies.policy import change_policy

_PATIENTS_A_BUNDLE = 2000
_PATIENCE_SECONDS = 1800


class Containers(ExitStack):
    """Each command as a process tree, whose proportional set size is sampled four times a second."""

    def __init__(self, commands: dict[str, list[object]]) -> None:
        super().__init__()
        self._processes = {}
        for name, words in commands.items():
            command = [sys.executable, "-m", "careveil_cli", *map(str, words)]
            self._processes[name] = process = self.enter_context(psutil.Popen(command, stderr=subprocess.DEVNULL))
            self.callback(process.terminate)

    def peaks(self, work: Callable[[], object]) -> list[str]:
        most, done = dict.fromkeys(self._processes, 0), threading.Event()

        def watch() -> None:
            while True:
                for name, process in self._processes.items():
                    with suppress(psutil.NoSuchProcess):
                        tree = [process, *process.children(recursive=True)]
                        most[name] = max(most[name], sum(each.memory_full_info().pss for each in tree))
                if done.wait(0.25):
                    return

        (watcher := threading.Thread(target=watch, daemon=True)).start()
        work()
        done.set()
        watcher.join()
        return list(map(size, most.values()))


def wait_until(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if holds():
                return
        time.sleep(0.5)
    raise TimeoutError


def measure(folder: Path, patients: int) -> None:
    site, ports, today = folder / "site", free_ports(4), datetime.now(UTC).date()
    init_cloud(folder / "cloud", None, ports[0])
    init_site(site, None, ports[1:], HOSPITALS[0].identifier_system)
    commands: dict[str, list[object]] = {it: ["site", "serve", site, "--only", it] for it in (*SITE_SERVICES, "worker")}
    commands["cloud"] = ["cloud", "serve", folder / "cloud", "--no-worker"]
    commands["cloud worker"] = ["cloud", "worker", folder / "cloud"]
    with (
        Containers(commands) as containers,
        closing(Cloud(folder / "cloud")) as cloud,
        closing(DemoHospital(replace(HOSPITALS[0], size=patients, wearable_share=0), site, today)) as hospital,
        httpx.Client(trust_env=False, timeout=_PATIENCE_SECONDS) as web,
    ):

        def start() -> None:
            wait_until(lambda: all(web.get(f"http://127.0.0.1:{port}/readyz").is_success for port in ports))
            hospital.edge.uplink.join(invite(cloud, "site", "admin"), "admin")
            change_policy(hospital.edge, "admin", approve_epsilon=3)

        def send(first: int) -> None:
            some = hospital.patients[first : first + _PATIENTS_A_BUNDLE]
            bundle = fhir.transaction(it for each in some for it in fhir.record(hospital.hospital, each))
            headers = {"Authorization": f"Bearer {hospital.record_system}"}
            answer = web.post(f"{hospital.gateway_url}/fhir", json=bundle, headers=headers).raise_for_status()
            sent.append(len(answer.request.content))

        def take_in() -> None:
            with ThreadPoolExecutor(2) as senders:
                list(senders.map(send, range(0, patients, _PATIENTS_A_BUNDLE)))

        def train(learner: str) -> None:
            study = amended(read_study("quality-of-life"), learner={"name": learner}, privacy={"min_sites": 1})
            run = submit(cloud, study, "researcher")
            wait_until(lambda: status(cloud, run).state not in OPEN)
            if (ended := status(cloud, run)).state != "finished":
                raise RuntimeError(ended.reason)

        def score() -> None:
            train("median")
            time.sleep(2)
            wait_until(lambda: not hospital.worklist().waiting)
            hospital.pages(
                Role.CLINICIAN, "/", "/population", f"/patients/{hospital.forecasts(hospital.patients[0]).patient}"
            )

        def encrypt() -> None:
            x, y = wdbc()
            model = EncryptedModel.own(hospital.edge, square_network(x, y))
            model.scores(x[:1])
            model.scores(np.resize(x, (patients, x.shape[1])))

        def rows() -> Iterator[list[str]]:
            yield ["Starting", *containers.peaks(start)]
            peaks = containers.peaks(take_in)
            yield [f"FHIR bundles of up to {size(max(sent))}, two at a time", *peaks]
            yield ["A private linear study, scoring every patient, and pages", *containers.peaks(score)]
            yield ["Encrypted predictions by a network with encrypted weights", *containers.peaks(encrypt)]
            yield ["A private network, with TensorFlow", *containers.peaks(lambda: train("mlp"))]

        sent: list[int] = []
        print_table(f"Peak memory, at a site with {patients:,} synthetic patients", ["Load", *commands], rows())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=4000)
    with tempfile.TemporaryDirectory() as directory:
        measure(Path(directory), parser.parse_args().patients)
