"""How large a table may be."""

from careveil.errors import TooLargeError

MAX_BYTES = 1_000_000_000
"""Once uncompressed."""
MAX_COLUMNS = 50_000
MAX_CELLS = 100_000_000


def check_bytes(count: int) -> None:
    if count > MAX_BYTES:
        raise TooLargeError(f"a table has at most {MAX_BYTES // 10**6:,} MB, uncompressed; leave out unused columns")


def check_shape(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise TooLargeError(
            f"a table has at most {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells; leave out unused columns"
        )
