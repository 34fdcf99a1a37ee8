"""From a file to a frame."""

import gzip
import io
import re
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

import polars as pl

from careveil.errors import InputError
from careveil.tables import limits
from careveil.tables.columns import typed_columns
from careveil.tables.delimited import Row, delimited_rows
from careveil.tables.layout import HEAD_ROWS, find_layout
from careveil.tables.names import positional, unique_names

_CHUNK_CELLS = 500_000
_WORKBOOK = b"PK\x03\x04"
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|average):?", re.IGNORECASE)


def read_table(path: Path | str) -> pl.DataFrame:
    """The table in a file. See `parse_table`."""
    with about(path), Path(path).open("rb") as file:
        limits.check_bytes(Path(path).stat().st_size)
        content = file.read(limits.MAX_BYTES + 1)
    return parse_table(content, str(path))


@contextmanager
def about(source: Path | str) -> Iterator[None]:
    """Begin the message of any error in the input with the name of its source."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{source}: {error}") from None


def parse_table(content: bytes, name: str = "the table") -> pl.DataFrame:
    """A table in any of the formats, which its content tells apart, without its titles and empty rows.

    A column whose known cells are all numbers is numeric. Any other is text, so `007` stays an id. Without a header,
    the columns are `column_1`, `column_2` and so on.
    """
    with about(name):
        content = _unzipped(content)
        if content.startswith(b"PAR1"):
            return _parquet(content)
        return _frame(_rows(content), decimal_points=content.startswith(_WORKBOOK))


def parse_rows(content: bytes) -> Iterator[Row]:
    """The rows that are not empty, as text, for a reader that knows its own layout. Parquet has none."""
    return _rows(_unzipped(content))


def _rows(content: bytes) -> Iterator[Row]:
    if content.startswith(_WORKBOOK):
        from careveil.tables.workbook import workbook_rows

        return workbook_rows(content)
    return delimited_rows(content)


def _unzipped(content: bytes) -> bytes:
    limits.check_bytes(len(content))
    if not content.startswith(b"\x1f\x8b"):
        return content
    try:
        with gzip.open(io.BytesIO(content)) as file:
            plain = file.read(limits.MAX_BYTES + 1)
    except (OSError, EOFError, zlib.error):
        raise InputError("the gzip file is damaged or cut short") from None
    limits.check_bytes(len(plain))
    return plain


def _parquet(content: bytes) -> pl.DataFrame:
    try:
        scan = pl.scan_parquet(io.BytesIO(content))
        schema = scan.collect_schema()
        limits.check_shape(scan.select(pl.len()).collect().item(), len(schema))
        flat = [name for name, kind in schema.items() if not kind.is_nested() and kind != pl.Binary]
        words = pl.selectors.string(include_categorical=True) | pl.selectors.enum() | pl.selectors.time()
        days = pl.selectors.duration().dt.total_seconds() / 86_400
        return (
            scan.select(pl.selectors.by_name(flat))
            .with_columns(words.cast(pl.String).str.strip_chars(), days)
            .collect()
        )
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        raise InputError("the Parquet file is damaged or cut short") from None


def _frame(rows: Iterator[Row], *, decimal_points: bool = False) -> pl.DataFrame:
    head = list(islice(rows, HEAD_ROWS))
    if not head:
        raise InputError("the file is empty")
    limits.check_shape(1, max(len(row) for _, row in head))
    layout = find_layout([[" ".join(unicodedata.normalize("NFKC", cell).split()) for cell in row] for _, row in head])
    names = unique_names(layout.header or [""] * layout.width)
    named = max((position for position, name in enumerate(layout.header or names, 1) if name), default=0)
    cells = _cells(chain(head[layout.start :], rows), layout.width, named)
    columns = typed_columns(cells, names, decimal_points=decimal_points)
    frame = pl.DataFrame(
        [
            column
            for position, column in enumerate(columns, 1)
            if column.count() or not layout.header or column.name != positional(position)
        ]
    )
    _refuse_total(frame)
    return frame


def _cells(rows: Iterator[Row], width: int, named: int) -> pl.Series:
    """Every cell, row after row. A row of another width is refused, since its cells may have shifted."""
    chunks: list[pl.Series] = []
    cells: list[str] = []
    for count, (line, row) in enumerate(rows, 1):
        if len(row) != width:
            if len(row) < named or any(map(str.strip, row[width:])):
                raise InputError(
                    f"line {line} has {len(row)} {'field' if len(row) == 1 else 'fields'}, and the table has {width}; "
                    "remove notes from the table, and quote text that holds the separator"
                )
            row = (row + [""] * width)[:width]
        cells += row
        limits.check_shape(count, width)
        if len(cells) > _CHUNK_CELLS:
            chunks.append(pl.Series(cells, dtype=pl.String))
            cells = []
    return pl.concat([*chunks, pl.Series(cells, dtype=pl.String)], rechunk=True)


def _refuse_total(frame: pl.DataFrame) -> None:
    if frame.height < 2:
        return
    column = next((column for column in frame if column[-1] is not None), None)
    if column is not None and _TOTAL.fullmatch(str(column[-1])) and (column == column[-1]).sum() == 1:
        raise InputError("the last row is a total, not a patient; remove it")
