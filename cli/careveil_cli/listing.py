"""Printing lists: aligned text for people, JSON and CSV for scripts."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    import polars as pl

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def print_json(value: object) -> None:
    """Dataclasses, models and times included. An infinite number, such as an unbounded epsilon, is null."""
    from pydantic_core import to_json

    click.echo(to_json(value, inf_nan_mode="null"))


def print_csv(frame: "pl.DataFrame") -> None:
    """In UTF-8, whatever the terminal's encoding."""
    from careveil.tables import to_csv

    click.echo(to_csv(frame).encode(), nl=False)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [list(header), *([cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(text.ljust(width) for text, width in zip(line, widths, strict=True)).rstrip())


def cell(value: object) -> str:
    """One line of text, with nothing in it that a terminal would obey: much of it was written at other places."""
    if isinstance(value, datetime):
        return f"{value.astimezone():%Y-%m-%d %H:%M:%S}"
    text = "-" if value is None else f"{value:.3g}" if isinstance(value, float) else str(value)
    return "".join(character if character.isprintable() else " " for character in text)
