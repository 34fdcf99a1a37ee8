"""The dashboard as a clinician meets it: `careveil site serve` with synthetic patients who came in as FHIR."""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path

import httpx
import numpy as np
import psutil
from sqlalchemy import func, select

from benchmarks.report import duration, print_table
from careveil_cli.demo import fhir
from careveil_cli.demo.cohort import Questionnaire, make_cohort
from careveil_edge.ensembles.schedule import due
from careveil_edge.jobs.tables import jobs
from tests.dashboard.hospital import HOSPITAL, Hospital, submit

REQUESTS = 100
PATIENTS_A_BUNDLE = 500
_TABS = {"Patient page": "", "Patient page: why": "/why", "Patient page: what could help": "/help"}


def wait_until(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + 600
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if holds():
                return
        time.sleep(0.05)
    raise TimeoutError


def site_cpu() -> float:
    """Of all the site's processes so far. Unlike the time that passes, it hardly depends on what else is running."""
    return sum(sum(process.cpu_times()[:2]) for process in psutil.Process().children(recursive=True))


def percentiles(name: str, work: Callable[[int], object], repeats: int = REQUESTS) -> list[str]:
    seconds, before = [], site_cpu()
    for turn in range(repeats):
        start = time.perf_counter()
        work(turn)
        seconds.append(time.perf_counter() - start)
    return [name, *map(duration, [*np.percentile(seconds, [50, 95]), (site_cpu() - before) / repeats])]


def has_settled(hospital: Hospital) -> bool:
    """The site has fitted its own model, and scored everyone with it."""
    time.sleep(1)
    with hospital.edge.database.read() as connection:
        return not due(hospital.edge, connection) and not connection.scalar(select(func.count()).select_from(jobs))


def measure(hospital: Hospital, browser: httpx.Client, patients: int) -> Iterator[list[str]]:
    for service in (hospital.gateway, hospital.edge, hospital.dashboard):
        wait_until(lambda url=service.settings.base_url: browser.get(f"{url}/readyz").is_success)
    today = hospital.edge.now().date()
    cohort = make_cohort(HOSPITAL, today, patients)
    for first in range(0, patients, PATIENTS_A_BUNDLE):
        some = cohort[first : first + PATIENTS_A_BUNDLE]
        hospital.post("/fhir", fhir.transaction(r for patient in some for r in fhir.record(HOSPITAL, patient)))
    hospital.install_model()
    wait_until(lambda: not hospital.clinic.listed(limit=1)["waiting"])
    wait_until(lambda: has_settled(hospital))
    submit(browser, "/sign-in", token=hospital.token())

    def page(path: str) -> str:
        return browser.get(path).raise_for_status().text

    def answer(turn: int) -> None:
        hospital.post("/fhir", fhir.transaction([fhir.response(cohort[turn], Questionnaire(today, (4,) * 30))]))
        wait_until(lambda: not hospital.clinic.listed(limit=1)["waiting"])

    links = [
        link
        for number in range(1, 5)
        for link in re.findall(r'href="(/patients/\w+)"', page(f"/?show=all&page={number}"))
    ]
    csrf = re.findall(r'name="csrf" value="([^"]+)"', page("/"))[0]

    def post(path: str, **fields: str) -> None:
        browser.post(path, data={"csrf": csrf, **fields}).raise_for_status()

    def contact(turn: int) -> None:
        link, digest = waiting[turn % len(waiting)]
        post(link, progress="contacted", answers=digest, **{"from": "list"})

    forms = r'action="(/patients/\w+/follow-up)">\s*<input[^>]+>\s*<input[^>]+value="(\w+)"'
    waiting = list(dict(pair for number in range(1, 5) for pair in re.findall(forms, page(f"/?page={number}"))).items())
    yield percentiles("Mark contacted, and the worklist again", contact)
    yield percentiles("Worklist", lambda _: page("/"))
    pages = patients // 25
    yield percentiles("All patients, any page", lambda turn: page(f"/?show=all&page={1 + turn * pages // REQUESTS}"))
    yield percentiles("Search by name", lambda turn: post("/search", text=cohort[turn].family))
    for name, tab in _TABS.items():
        yield percentiles(name, lambda turn, tab=tab: page(links[turn % len(links)] + tab))  # type: ignore[misc]
    yield percentiles("Population, after a change to the data", lambda _: page("/population"), repeats=1)
    yield percentiles("Population, again", lambda _: page("/population?by=weight"))
    yield percentiles("From posting a questionnaire to the reranked list", answer, repeats=20)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=10_000)
    patients = parser.parse_args().patients
    with tempfile.TemporaryDirectory() as directory, closing(Hospital(Path(directory))) as hospital:
        command = [sys.executable, "-m", "careveil_cli", "site", "serve", directory]
        with (
            subprocess.Popen(command, stderr=subprocess.DEVNULL) as site,
            httpx.Client(base_url=hospital.url, follow_redirects=True, trust_env=False, timeout=60) as browser,
        ):
            try:
                header = ["Request", "Median", "95th percentile", "Mean CPU of the site"]
                print_table(f"The dashboard with {patients:,} patients", header, measure(hospital, browser, patients))
            finally:
                site.terminate()


if __name__ == "__main__":
    main()
