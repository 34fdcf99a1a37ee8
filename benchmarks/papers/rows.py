"""Results as rows of named values, which tests read and the command prints."""

from collections.abc import Iterable
from typing import Any

from benchmarks.report import print_table

Row = dict[str, Any]


def print_rows(title: str, rows: Iterable[Row]) -> None:
    """Measured numbers get three decimals. A paper's figure is text, so that it keeps its own digits."""
    rows = list(rows)
    header = list(dict.fromkeys(name for row in rows for name in row))
    cells = ([row.get(name, "") for name in header] for row in rows)
    print_table(title, header, ([f"{cell:.3f}" if isinstance(cell, float) else cell for cell in row] for row in cells))
