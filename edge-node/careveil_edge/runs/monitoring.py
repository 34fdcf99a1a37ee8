"""Judging the cloud's models on this site's own patients: a new version against the one in use, and that for drift.

Nothing that the site sends depends on what is found here. A finding holds no figure, since the admin may not see
patients, and could work one out from exact figures of two days.
"""

import logging
from dataclasses import dataclass
from datetime import date, datetime

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pydantic import BaseModel
from sqlalchemy import Connection, select
from sqlalchemy.exc import DBAPIError

from careveil.features import INDEX_DATE, PATIENT, REASON, Matrix, encode
from careveil.learners.evaluation import drift
from careveil.learners.evaluation.drift import Estimate
from careveil.model import Model
from careveil.service.database import put_row
from careveil.study import Study
from careveil_edge import ledger, models
from careveil_edge.model_list import from_runs
from careveil_edge.records.training import held_out, training_frame, willing_patients
from careveil_edge.schema import model_checks
from careveil_edge.service import Edge

log = logging.getLogger(__name__)

_MAX_PATIENTS = 20_000
"""Of a study that reads facts. Pseudonyms are hashes, so the first so many are a fair sample."""


class _Check(BaseModel):
    """The site's patients as they were when a full fit came into use, and how they differ under it or its updates."""

    digest: str
    since: datetime
    charges: int
    """The number of the ledger's last charge by then."""
    checked: datetime
    version: int
    inputs: dict[str, Estimate] = {}
    accuracy: dict[str, Estimate] = {}
    input_drift: list[str] | None = None
    accuracy_drift: list[str] | None = None


@dataclass(frozen=True)
class _Sample:
    """Every row that a model's study reads at this site."""

    frame: pl.DataFrame
    matrix: Matrix
    names: NDArray[np.str_]
    unseen: NDArray[np.bool_]
    """Whose patients no version was trained on: they are held out, or were in no run."""

    def errors_of(self, model: Model, rows: NDArray[np.bool_]) -> dict[str, drift.Errors]:
        return drift.errors_of(model, self.matrix, self.names, rows)


def is_clearly_worse(edge: Edge, name: str, version: int, new: Model) -> bool:
    """Than the version in use, on patients whom neither was trained on. A rollback is always followed."""
    with edge.database.read() as connection:
        held = from_runs(connection).get(name)
        old = Model.from_bytes(models.content(connection, name)) if held and held.version < version else None
    if not (old and old.study and new.study):
        return False
    alike = {target for target, it in old.study.targets.items() if it == new.study.targets.get(target)}
    try:
        before = _read(edge, old.study)
        after = before if new.study.digest == old.study.digest else _read(edge, new.study)
        new_errors, old_errors = after.errors_of(new, after.unseen), before.errors_of(old, before.unseen)
    except (DBAPIError, OSError):
        raise
    except Exception as error:
        # As when the study's table no longer has the old version's columns. The message could hold a patient's value.
        log.warning("version %d of %s cannot be compared with the one in use: %s", version, name, type(error).__name__)
        return False
    return drift.is_clearly_worse(new_errors, {target: it for target, it in old_errors.items() if target in alike})


def check(edge: Edge, name: str) -> None:
    """Look for drift in the model of that name, if a run made it."""
    with edge.database.read() as connection:
        if (held := from_runs(connection).get(name)) is None:
            return
        model, found = Model.from_bytes(models.content(connection, name)), _stored(connection).get(name)
        charges = max((each.number for each in ledger.list_charges(connection)), default=0)
    study = model.study
    assert study is not None
    now, is_update = edge.now(), "update" in held.provenance.get("results", {})
    is_same_fit = found and (found.version == held.version or (is_update and found.digest == study.digest))
    if not (found and is_same_fit):
        found = _Check(digest=study.digest, charges=charges, since=now, checked=now, version=held.version)
    sample = _read(edge, study)
    later = _later(edge, name, sample, found)
    if study.reads_facts:
        # Today's rows show a change at once, while a row for training must wait for its outcome.
        today = _read(edge, study, now.date())
        predicted = today.frame[REASON].is_null().to_numpy()
        inputs = [drift.inputs_of(today.matrix.x[predicted], today.names[predicted])]
    else:
        chosen = np.ones_like(later), later & sample.matrix.is_informative
        inputs = [drift.inputs_of(sample.matrix.x[rows], sample.names[rows]) for rows in chosen]
    overall, lately = (
        {target: drift.unexplained(it) for target, it in sample.errors_of(model, rows).items()}
        for rows in (sample.unseen, sample.unseen & later)
    )
    # What too few patients told of at first is kept once enough do.
    found.inputs, found.accuracy = inputs[0] | found.inputs, overall | found.accuracy
    found.input_drift = drift.input_drift(study, found.inputs, *inputs) if inputs[0] else None
    found.accuracy_drift = drift.accuracy_drift(study, found.accuracy, overall, lately) if overall else None
    found.checked, found.version = now, held.version
    with edge.database.write() as connection:
        put_row(connection, model_checks, name=name, content=found.model_dump_json())


def _stored(connection: Connection) -> dict[str, _Check]:
    return {row.name: _Check.model_validate_json(row.content) for row in connection.execute(select(model_checks))}


def _read(edge: Edge, study: Study, as_of: date | None = None) -> _Sample:
    with edge.database.read() as connection:
        some = sorted(willing_patients(connection))[:_MAX_PATIENTS] if study.reads_facts else None
        frame = training_frame(connection, study, some, as_of)
        unused = ledger.unused(connection, study.name, set(frame[PATIENT]))
    names = frame[PATIENT].to_list()
    if names:
        edge.audit_now("worker", "model.check", sorted(set(names)), study=study.name)
    unseen = held_out(edge, names, study.learner.holdout) | np.array([name in unused for name in names], np.bool_)
    return _Sample(frame, encode(study, frame, strict=False), np.array(names, dtype=np.str_), unseen)


def _later(edge: Edge, name: str, sample: _Sample, found: _Check) -> NDArray[np.bool_]:
    """The rows that are dated after the full fit came into use or, in a table, whose patients it did not have."""
    if INDEX_DATE in sample.frame.columns:
        return (sample.frame[INDEX_DATE] > found.since.date()).fill_null(False).to_numpy()
    with edge.database.read() as connection:
        new = ledger.unused(connection, name, set(sample.frame[PATIENT]), up_to=found.charges)
    return np.array([name in new for name in sample.names.tolist()], np.bool_)
