"""Timing and printing, shared by the benchmarks."""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence


def median_seconds(
    *works: Callable[[], object], repeats: int = 15, clock: Callable[[], float] = time.process_time
) -> list[float]:
    """The median time of each work, after one warm-up. They take turns, so that a busy spell slows all alike."""
    samples: list[list[float]] = [[] for _ in works]
    for _ in range(repeats + 1):
        for work, taken in zip(works, samples, strict=True):
            start = clock()
            work()
            taken.append(clock() - start)
    return [statistics.median(taken[1:]) for taken in samples]


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:,.{1 if seconds < 100 else 0}f} s"


def size(count: float) -> str:
    return f"{count / 1e3:.0f} kB" if count < 1e6 else f"{count / 1e6:,.1f} MB"


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """A Markdown table. Each row is printed as it comes, so a generator shows progress."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
