"""Running the `careveil` command's servers, for the benchmarks that need them."""

import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import httpx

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
