"""Imported tables, such as a registry's export.

A table is imported for one study, and replaces that study's last. It also serves any other that has its columns.
"""

import io
import json
import time

import polars as pl
from sqlalchemy import Connection, delete, insert, select

from careveil.errors import ConflictError, InputError, RefusedError
from careveil.features import PATIENT, encode
from careveil.features.declared import lacking
from careveil.federation.cohort import names_by_content
from careveil.study import Study, parse_study
from careveil.tables import find_column, texts
from careveil_edge import ledger, models
from careveil_edge.records import patients
from careveil_edge.schema import cohorts, imported_tables, offers, table_rows
from careveil_edge.schema import patients as patient_table
from careveil_edge.service import Edge
from careveil_edge.studies.offers import list_offers

_ROWS_A_STATEMENT = 20_000


def enclosed_study(parquet: bytes) -> Study | None:
    try:
        text = pl.read_parquet_metadata(io.BytesIO(parquet)).get("careveil.study")
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return None  # `import_table` says what is wrong with the file.
    return parse_study(text) if text else None


def import_table(edge: Edge, user: str, study: Study, parquet: bytes, *, distinct_patients: bool) -> dict[str, int]:
    """Keep the columns that the study declares, wholly or not at all. Returns the numbers of rows and patients."""
    try:
        frame = pl.read_parquet(io.BytesIO(parquet))
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        raise InputError("the body is not a Parquet file") from None
    if not frame.height:
        raise InputError("the table has no rows; the study's table stays as it was")
    identified = PATIENT in frame.columns
    if not identified and (study.cohort.id or not distinct_patients):
        raise RefusedError(
            "a privacy budget is spent by patient, and this table has no ids: give it the study's id column or, "
            "if the study has none, confirm that each row is a different person"
        )
    if identified and not all(isinstance(owner, str) and 0 < len(owner) <= 64 for owner in frame[PATIENT]):
        raise InputError(f'each row needs a pseudonym in "{PATIENT}"')
    # A study of genomes takes only its tumour sites from the table.
    encode(study.model_copy(update={"genome": None}), frame)
    found = {name: find_column(frame, name) for name in study.table_columns}
    kept = pl.DataFrame({name: frame[column] for name, column in found.items() if column})
    # Text stays as it is, since "none" may be one of the study's categories.
    kept = kept.with_columns(texts(column) for column in kept if column.dtype != pl.String)
    owners = frame[PATIENT].to_list() if identified else _unnamed(edge, kept)

    with edge.database.write() as connection:
        edge.audit.record(
            connection,
            user,
            "table.import",
            sorted(set(owners)) if identified else (),
            study=study.name,
            rows=len(owners),
            ids="given" if identified else "each row is a different person",
        )
        running = _tables_in_use(connection)
        survivors = patients.survivors(connection, set(owners))
        for table in (table_rows, imported_tables):
            connection.execute(delete(table).where(table.c.study == study.name))
        described = {"study": study.name, "columns": json.dumps(kept.columns), "imported": time.time()}
        described["declared"] = study.model_dump_json(exclude_unset=True)
        connection.execute(insert(imported_tables), described)
        for start in range(0, len(kept), _ROWS_A_STATEMENT):
            rows = [
                {"study": study.name, "position": at, "patient": survivors[owners[at]], "cells": json.dumps(cells)}
                for at, cells in enumerate(kept.slice(start, _ROWS_A_STATEMENT).iter_rows(), start)
            ]
            connection.execute(insert(table_rows), rows)
        for run, table_now in _tables_in_use(connection).items():
            # A run knows rows without ids only by their values, so it could not tell who in a new table has paid.
            if running.get(run) not in (None, table_now) or (table_now == study.name and not identified):
                raise ConflictError(
                    f"run {run} is using a table that this one would replace; import when it is over, or leave it "
                    "first with `careveil site decline`"
                )
        patients.enlist(connection, set(survivors.values()))
        if not identified:
            pool_unnamed(connection)
        models.request_checks(connection)
    return {"rows": len(owners), "patients": len(set(survivors.values()))}


def _unnamed(edge: Edge, kept: pl.DataFrame) -> list[str]:
    """Names that follow a row wherever it stands, so that it stays on its side of the hold-out when others go."""
    cells = (json.dumps(row).encode() for row in kept.iter_rows())
    return [patients.UNNAMED + name for name in names_by_content(edge.secret("hold-out"), cells)]


def _tables_in_use(connection: Connection) -> dict[str, str | None]:
    """For each run that has charged its patients, the study whose table it reads."""
    frozen = set(connection.scalars(select(cohorts.c.run)))
    return {it.run: serving_table(connection, it.study)[0] for it in list_offers(connection, offers.c.run.in_(frozen))}


def serving_table(connection: Connection, study: Study) -> tuple[str | None, list[str]]:
    """The study whose table serves this one, if any does, and what the admin should know about that choice.

    A study's own table comes first, and then the newest that has its columns. No patient's data has a say.
    """
    stored = connection.execute(select(imported_tables).order_by(imported_tables.c.imported.desc())).all()
    if study.reads_facts:
        return None, []
    if any(row.study == study.name for row in stored):
        return study.name, []
    reasons = {row.study: _unfit(connection, row.study, row.declared, study) for row in stored}
    fitting, advice = [name for name, why in reasons.items() if not why], "import a table for this study"
    if not fitting:
        return None, [f'the table of "{name}" cannot serve, as {why}; {advice}' for name, why in reasons.items()]
    older = f", and not the older of {', '.join(fitting[1:])}" if fitting[1:] else ""
    return fitting[0], [f'it reads the table that was imported for "{fitting[0]}"{older}; for other patients, {advice}']


def _unfit(connection: Connection, name: str, declared: str | None, study: Study) -> str | None:
    if declared is None:
        return "it was imported before tables were shared"
    owner = connection.scalar(select(table_rows.c.patient).where(table_rows.c.study == name).limit(1))
    if study.cohort.id and patients.is_unnamed(owner or ""):
        return "it has no ids"
    return lacking(Study.model_validate_json(declared), study)


def pool_unnamed(connection: Connection) -> None:
    """Charge each row without an id for what any has spent: one person could be in any such table, at any position."""
    query = select(patient_table.c.patient).where(patient_table.c.patient.startswith(patients.UNNAMED))
    if unnamed := set(connection.scalars(query)):
        ledger.pool(connection, unnamed)


def read_rows(connection: Connection, study: Study) -> pl.DataFrame:
    """The table that serves the study, as text, with each row's pseudonym. It has no rows if none does."""
    table = serving_table(connection, study)[0]
    stored = connection.scalar(select(imported_tables.c.columns).where(imported_tables.c.study == table))
    names = json.loads(stored) if stored else study.table_columns
    query = select(table_rows.c.patient, table_rows.c.cells).where(table_rows.c.study == table)
    rows = connection.execute(query.order_by(table_rows.c.position)).all()
    cells = pl.Series([row.cells for row in rows], dtype=pl.String).str.json_decode(pl.List(pl.String))
    columns = {name: cells.list.get(index) for index, name in enumerate(names)}
    return pl.DataFrame({PATIENT: pl.Series([row.patient for row in rows], dtype=pl.String), **columns})


def rows_about(connection: Connection, patient: str) -> dict[str, list[dict[str, str | None]]]:
    """One patient's rows in each study's table."""
    found: dict[str, list[dict[str, str | None]]] = {}
    query = select(table_rows.c.study, imported_tables.c.columns, table_rows.c.cells).join(imported_tables)
    for study, names, cells in connection.execute(query.where(table_rows.c.patient == patient).order_by("position")):
        found.setdefault(study, []).append(dict(zip(json.loads(names), json.loads(cells), strict=True)))
    return found
