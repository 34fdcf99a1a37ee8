"""Tables as registries and spreadsheets save them: CSV, TSV, xlsx and Parquet, gzipped or not.

Errors name a column and a row, and never quote a cell: services pass them on.
"""

from careveil.tables.cells import days, no_id, not_numbers, numbers, texts, unknown, without_times
from careveil.tables.names import ColumnFinder, find_column
from careveil.tables.reading import about, parse_rows, parse_table, read_table
from careveil.tables.writing import to_csv

__all__ = [
    "ColumnFinder",
    "about",
    "days",
    "find_column",
    "no_id",
    "not_numbers",
    "numbers",
    "parse_rows",
    "parse_table",
    "read_table",
    "texts",
    "to_csv",
    "unknown",
    "without_times",
]
