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

from benchmarks.report import duration, print_table
from careveil_cli.demo import fhir
from careveil_cli.demo.cohort import Questionnaire, make_cohort
from tests.dashboard.hospital import HOSPITAL, Hospital, submit

REQUESTS = 100
PATIENTS_A_BUNDLE = 500


def wait_until(holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + 600
    while time.monotonic() < deadline:
        with suppress(httpx.TransportError):
            if holds():
                return
        time.sleep(0.05)
    raise TimeoutError


def percentiles(name: str, work: Callable[[int], object], repeats: int = REQUESTS) -> list[str]:
    seconds = []
    for turn in range(repeats):
        start = time.perf_counter()
        work(turn)
        seconds.append(time.perf_counter() - start)
    return [name, *map(duration, np.percentile(seconds, [50, 95]))]


def measure(hospital: Hospital, browser: httpx.Client, patients: int) -> Iterator[list[str]]:
    for service in (hospital.gateway, hospital.edge, hospital.dashboard):
        wait_until(lambda url=service.settings.base_url: browser.get(f"{url}/readyz").is_success)
    hospital.install_model()
    today = hospital.edge.now().date()
    cohort = make_cohort(HOSPITAL, today, patients)
    for first in range(0, patients, PATIENTS_A_BUNDLE):
        some = cohort[first : first + PATIENTS_A_BUNDLE]
        hospital.post("/fhir", fhir.transaction(r for patient in some for r in fhir.record(HOSPITAL, patient)))
    wait_until(lambda: not hospital.clinic.listed()["waiting"])
    submit(browser, "/sign-in", token=hospital.token())

    def page(path: str) -> str:
        return browser.get(path).raise_for_status().text

    def answer(turn: int) -> None:
        hospital.post("/fhir", fhir.transaction([fhir.response(cohort[turn], Questionnaire(today, (4,) * 30))]))
        wait_until(lambda: not hospital.clinic.listed(limit=1)["waiting"])

    links = [link for number in range(1, 5) for link in re.findall(r"/patients/\w+", page(f"/?page={number}"))]
    yield percentiles("Patient list, any page", lambda turn: page(f"/?page={1 + turn * patients // 25 // REQUESTS}"))
    yield percentiles("Patient list, filtered", lambda _: page("/?show=overdue"))
    yield percentiles("Search by name", lambda turn: submit(browser, "/search", text=cohort[turn].family))
    yield percentiles("Patient page", lambda turn: page(links[turn % len(links)]))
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
                header = ["Request", "Median", "95th percentile"]
                print_table(f"The dashboard with {patients:,} patients", header, measure(hospital, browser, patients))
            finally:
                site.terminate()


if __name__ == "__main__":
    main()
