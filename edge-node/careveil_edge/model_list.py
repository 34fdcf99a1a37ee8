"""Which models the site holds and how they fare, without opening any model's file."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Connection, Table, select

from careveil.contracts.oversight import ModelHealth
from careveil.wire.protocol import Serving
from careveil_edge.schema import model_checks, models, passed_over_models

_SHOWN = ("checked", "since", "input_drift", "accuracy_drift")
"""Of a stored check. The rest holds exact figures about patients."""


@dataclass(frozen=True)
class HeldModel:
    name: str
    version: int
    serving: Serving
    sha256: str
    provenance: dict[str, Any]
    received: datetime
    has_surrogates: bool

    @property
    def id(self) -> str:
        return f"{self.name}/{self.version}"

    @property
    def is_from_run(self) -> bool:
        """Only then can the site tell which of its patients it was trained on."""
        return self.serving == "download" and "run" in self.provenance


def held_models(connection: Connection) -> list[HeldModel]:
    """The models in use, by name."""
    return _listed(connection, models)


def passed_over(connection: Connection) -> list[HeldModel]:
    """The cloud's current versions that were clearly worse here than those in use."""
    return _listed(connection, passed_over_models)


def _listed(connection: Connection, table: Table) -> list[HeldModel]:
    columns = table.c["name", "version", "serving", "sha256", "provenance", "received"]
    has_surrogates = table.c.surrogates.is_not(None).label("has_surrogates")
    rows = connection.execute(select(*columns, has_surrogates).order_by(table.c.name)).mappings()
    found = []
    for row in rows:
        parsed = {"provenance": json.loads(row.provenance), "received": datetime.fromtimestamp(row.received, UTC)}
        found.append(HeldModel(**{**row, **parsed}))
    return found


def from_runs(connection: Connection) -> dict[str, HeldModel]:
    return {each.name: each for each in held_models(connection) if each.is_from_run}


def health(connection: Connection) -> list[ModelHealth]:
    """Of each model in use that a run made, as at its last check."""
    checks = {row.name: json.loads(row.content) for row in connection.execute(select(model_checks))}
    newer, found = {each.name: each.version for each in passed_over(connection)}, []
    for name, held in from_runs(connection).items():
        last = checks.get(name, {})
        shown = {key: last[key] for key in _SHOWN} if last.get("version") == held.version else {}
        found.append(ModelHealth(name=name, version=held.version, passed_over=newer.get(name), **shown))
    return found
