import argparse
import compileall
import sys
import tempfile
import traceback
from pathlib import Path

import careveil
from benchmarks import interfaces
from benchmarks.interfaces import idling, intake, library, pages, privacy, services, tumour
from benchmarks.interfaces.costs import Cost
from benchmarks.interfaces.rows import SIZES, Bench, Row
from benchmarks.report import duration, print_table

ROWS = [row for group in (library, intake, services, tumour, pages, privacy, idling) for row in group.ROWS]


def cells(row: Row, size: str, cost: Cost | None, cpu: bool) -> list[str]:
    what = row.what.format_map(vars(SIZES[size]))
    if cost is None:
        return [what, "failed", "", *[""] * cpu]
    return [what, duration(cost.seconds), cost.memory, *[duration(cost.cpu)] * cpu]


def main() -> int:
    parser = argparse.ArgumentParser(description=interfaces.__doc__)
    parser.add_argument("features", nargs="*", help="only the rows whose `feature: interface` holds one of these")
    parser.add_argument("--size", choices=SIZES, help="only this one")
    parser.add_argument("--cpu", action="store_true", help="add processor time, which a busy machine hardly changes")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="leave the inputs, nodes and logs in this folder")
    options = parser.parse_args()
    wanted = [word.lower() for word in options.features or [""]]
    rows = [row for row in ROWS if any(word in row.name.lower() for word in wanted)]
    if not rows:
        parser.error("the rows are:\n" + "\n".join(row.name for row in ROWS))
    for package in Path(careveil.__file__).parents[2].glob("*/careveil*/"):
        compileall.compile_dir(package, quiet=1)  # As installing does.

    sizes = [options.size] if options.size else list(SIZES)
    costs: dict[tuple[Row, str], Cost] = {}
    with tempfile.TemporaryDirectory() as scratch:
        for size in sizes:
            with Bench(Path(options.keep or scratch, size).resolve(), SIZES[size]) as bench:
                for row in rows:
                    try:
                        costs[row, size] = row.measure(bench)
                    except Exception:
                        traceback.print_exc()
                    print(row.name, *cells(row, size, costs.get((row, size)), options.cpu), sep=" | ", file=sys.stderr)

    each = ["Time", "Peak memory", *["CPU"] * options.cpu]
    print_table(
        "Each feature through each interface",
        ["Feature", "Interface", *(title for size in sizes for title in (f"{size.title()} input", *each))],
        (
            [row.feature, row.interface]
            + [cell for size in sizes for cell in cells(row, size, costs.get((row, size)), options.cpu)]
            for row in rows
        ),
    )
    return len(costs) < len(rows) * len(sizes)


if __name__ == "__main__":
    sys.exit(main())
