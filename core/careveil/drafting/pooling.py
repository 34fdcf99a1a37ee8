"""Several sites' tables as one, to draft a study that fits them all."""

from collections.abc import Mapping, Sequence

import polars as pl

from careveil import tables
from careveil.errors import InputError
from careveil.tables.identifiers import patient_id


def pooled(
    frames: Mapping[str, pl.DataFrame], needed: Sequence[str], id_column: str | None
) -> tuple[pl.DataFrame, list[str]]:
    """The columns that all tables have, under the first one's names, and notes on the others.

    Two sites may give the same id to different people, so each id begins with its table's number.
    """
    finders = {name: tables.ColumnFinder(frame) for name, frame in frames.items()}
    for name, finder in finders.items():
        with tables.about(name):
            finder.require([*needed, *filter(None, [id_column])])
    first = next(iter(frames.values()))
    lacking: dict[str, str] = {}
    for name, frame in frames.items():
        with tables.about(name):
            absent = {it: other for it in frame.columns for other in frames if not finders[other].find(it)}
        for column, other in absent.items():
            if column == patient_id(frame) and not id_column and frame[column].is_duplicated().any():
                raise InputError(f'{name} has several rows for a patient, and {other} has no column "{column}"; add it')
            if not tables.ColumnFinder(list(lacking)).find(column):
                lacking[column] = other
    shared = [column for column in first.columns if column not in lacking]
    identity = tables.find_column(first, id_column) if id_column else patient_id(first.select(shared))
    parts = []
    for number, (name, frame) in enumerate(frames.items()):
        part = pl.DataFrame(dict(zip(shared, frame.select(finders[name].require(shared)), strict=True)))
        parts.append(
            part.with_columns((f"{number}:" + tables.ids(part[identity])).alias(identity)) if identity else part
        )
    kinds = {column: {part[column].dtype for part in parts} for column in shared}
    mixed = [column for column, found in kinds.items() if len(found) > 1 and not all(it.is_numeric() for it in found)]
    whole = pl.concat(
        [part.with_columns(part[it].cast(pl.String) for it in mixed) for part in parts], how="vertical_relaxed"
    )
    return whole, [f'"{column}" is left out: {other} has no such column' for column, other in lacking.items()]
