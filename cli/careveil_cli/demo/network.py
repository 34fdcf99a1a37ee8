"""A cloud and its sites as real processes on free loopback ports."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import httpx

from careveil.errors import UnavailableError
from careveil.service.processes import GRACE_SECONDS
from careveil.service.settings import Address
from careveil_cli.demo import regions
from careveil_cli.demo.cohort import Hospital
from careveil_cli.nodes import SITE_SERVICES, free_ports, init_cloud, init_site

T = TypeVar("T")

PATIENCE_SECONDS = 180
LOG = "serve.log"


class Network:
    def __init__(self, directory: Path, hospitals: Sequence[Hospital]) -> None:
        self.directory = directory
        self.cloud = directory / "cloud"
        self.sites = {hospital: directory / hospital.name for hospital in hospitals}
        self._processes: dict[Path, subprocess.Popen[bytes]] = {}

    @contextmanager
    def running(self) -> Iterator[None]:
        """Set the nodes up and start them. They are all gone when the block ends, however it ends."""
        ports = free_ports(1 + len(SITE_SERVICES) * len(self.sites))
        init_cloud(self.cloud, None, ports.pop())
        for place, (hospital, site) in enumerate(self.sites.items()):
            # Only the first is shown, so the others spare this machine the fitting of local models.
            others: dict[str, Any] = {
                "gateway": {"regions": regions.SETTINGS},
                "edge": {"predictions": {"fit": place == 0}},
            }
            own = [ports.pop() for _ in SITE_SERVICES]
            init_site(site, None, own, hospital.identifier_system, hospital.title, **others)
            regions.write_regions(site)
        try:
            self._start("cloud", self.cloud)
            for site in self.sites.values():
                self._start("site", site)
            yield
        finally:
            self._stop()

    def wait_until_ready(self) -> None:
        services = [(self.cloud, "cloud")] + [(site, name) for site in self.sites.values() for name in SITE_SERVICES]
        with httpx.Client(trust_env=False, timeout=1) as client:
            for node, name in services:
                url = f"http://127.0.0.1:{Address.load(node, name).port}/readyz"
                self.wait_for(lambda url=url: _answers(client, url), f"{node.name}'s {name} to start")  # type: ignore[misc]

    def wait_for(self, look: Callable[[], T | None], what: str) -> T:
        """The first thing that `look` finds. Gives up at once if a node has stopped."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not (found := look()):
            self.check_alive()
            if time.monotonic() > deadline:
                raise UnavailableError(f"waited {PATIENCE_SECONDS} s for {what}; run with --dir and read each {LOG}")
            time.sleep(0.1)
        return found

    def check_alive(self) -> None:
        for node, process in self._processes.items():
            if process.poll() is not None:
                ending = "\n".join((node / LOG).read_text().splitlines()[-10:])
                raise UnavailableError(f"{node.name} has stopped. Its log ends:\n{ending}")

    def _start(self, kind: str, node: Path) -> None:
        command = [sys.executable, "-P", "-m", "careveil_cli.demo.node", str(os.getpid()), kind, "serve", str(node)]
        # Five nodes share this machine, so each keeps its arithmetic to one thread.
        environment = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", **os.environ}
        with (node / LOG).open("ab") as log:
            self._processes[node] = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, env=environment, start_new_session=True
            )

    def _stop(self) -> None:
        # A second Ctrl-C must not cut the clearing-up short.
        handlers = {number: signal.signal(number, signal.SIG_IGN) for number in (signal.SIGINT, signal.SIGTERM)}
        for process in self._processes.values():
            process.terminate()
        for process in self._processes.values():
            with suppress(subprocess.TimeoutExpired):
                process.wait(GRACE_SECONDS + 1)
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _answers(client: httpx.Client, url: str) -> bool:
    try:
        return client.get(url).is_success
    except httpx.TransportError:
        return False
