"""The time and the peak memory of a command, a Python call or a request."""

import ctypes
import gc
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.serving import COMMAND

# A child's peak begins at its parent's size, so a small process stands between.
_LAUNCHER = """
import os, sys, time
start = time.perf_counter()
child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=[(os.POSIX_SPAWN_OPEN, 1, os.devnull, 1, 0)])
_, status, usage = os.wait4(child, 0)
print(status, time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu: float
    memory: str


def megabytes(count: float) -> str:
    return f"{count / 1e6:,.0f} MB"


def command(*words: object, servers: Sequence[psutil.Process] = ()) -> Cost:
    """`careveil WORDS`, start-up included, together with any servers that work for it."""
    before = _begin(servers)
    done = subprocess.run(
        [sys.executable, "-Sc", _LAUNCHER, *COMMAND, *map(str, words)], capture_output=True, text=True
    )
    status, seconds, cpu, memory = map(float, done.stdout.split())
    if status:
        raise RuntimeError(done.stderr)
    return Cost(seconds, cpu + _cpu(servers) - before, megabytes(memory + _peak(servers)))


def call(work: Callable[[], object], *, again: bool = True) -> Cost:
    """The memory is what it adds to this process. With `again`, a first call that is not counted does the importing."""
    if again:
        work()
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    _forget_peak(this := psutil.Process())
    before, start, cpu = this.memory_info().rss, time.perf_counter(), time.process_time()
    work()
    return Cost(time.perf_counter() - start, time.process_time() - cpu, f"+{megabytes(_most(this) - before)}")


def requests(servers: Sequence[psutil.Process], ask: Callable[[int], object], repeats: int = 1) -> Cost:
    """The median of `ask(0)`, `ask(1)` and so on. Of several, the first only warms up. The memory is the servers'."""
    if repeats > 1:
        ask(repeats)
    before, seconds = _begin(servers), []
    for turn in range(repeats):
        start = time.perf_counter()
        ask(turn)
        seconds.append(time.perf_counter() - start)
    return Cost(statistics.median(seconds), (_cpu(servers) - before) / repeats, megabytes(_peak(servers)))


def families(roots: Iterable[psutil.Process]) -> list[psutil.Process]:
    return [each for root in roots for each in (root, *root.children(recursive=True))]


def _begin(servers: Sequence[psutil.Process]) -> float:
    _total(servers, _forget_peak)
    return _cpu(servers)


def _cpu(servers: Sequence[psutil.Process]) -> float:
    return _total(servers, lambda process: sum(process.cpu_times()[:4]))


def _peak(servers: Sequence[psutil.Process]) -> float:
    """Shared pages count once: each process's proportional size now, plus what it has given back since its peak."""

    def peak(process: psutil.Process) -> float:
        now = process.memory_full_info()
        return float(now.pss + _most(process) - now.rss)

    return _total(servers, peak)


def _total(servers: Sequence[psutil.Process], measure: Callable[[psutil.Process], float | None]) -> float:
    total = 0.0
    for process in families(servers):
        with suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
            total += measure(process) or 0
    return total


def _forget_peak(process: psutil.Process) -> None:
    Path(f"/proc/{process.pid}/clear_refs").write_text("5")


def _most(process: psutil.Process) -> int:
    after = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2]
    return 1024 * int(after.split()[0]) if after else 0
