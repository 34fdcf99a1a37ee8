"""Predictions made on request for patients whom the site has stored, with the model run here or in the cloud."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import polars as pl
from sqlalchemy import select

from careveil.arrays import Floats
from careveil.errors import InputError, NotFoundError, RefusedError
from careveil.features import HORIZON, PATIENT, REASON, REASONS, encode
from careveil.features.predictions import prediction_table
from careveil.model import Model, Predictor
from careveil.model.outputs import predictions
from careveil.study import Study
from careveil_edge import models
from careveil_edge.model_list import held_models
from careveil_edge.records import patients
from careveil_edge.records.facts import facts_in_parts, read_facts
from careveil_edge.records.imports import read_rows
from careveil_edge.records.training import study_frame
from careveil_edge.schema import patients as patient_table
from careveil_edge.service import Edge

_ROW = "careveil.row"


def downloaded(edge: Edge, name: str) -> Model:
    """The site's verified copy of a registry model."""
    with edge.database.read() as connection:
        if any(held.name == name and held.serving == "hosted" for held in held_models(connection)):
            raise InputError(f"{name} is hosted: its weights stay in the cloud, so it can only be run there, encrypted")
        return Model.from_bytes(models.content(connection, name))


@dataclass(frozen=True)
class PatientPrediction:
    targets: list[str]
    horizon_days: list[int]
    values: Floats
    """Horizons x targets: the value, the probability of the positive class, or the index of the class."""


def predict_patient(edge: Edge, user: str, model: Predictor, pseudonym: str) -> PatientPrediction:
    """From the rows behind the site's own predictions for today. Refused, with the reason, if there are none."""
    study = _study_of(model)
    if not study.reads_facts:
        raise InputError(f'the study "{study.name}" reads a table, not a patient\'s facts; give it a table')
    with edge.database.write() as connection:
        patient = patients.find(connection, pseudonym)
        edge.audit.record(connection, user, "features.read", [patient], study=study.name)
        facts = read_facts(connection, [patient])
    if facts.is_empty():
        raise NotFoundError("the site holds no facts about this patient")
    frame = study_frame(study, facts, as_of=edge.now().date())
    if reason := frame[REASON][0]:
        raise RefusedError(f"there is no prediction. {REASONS[reason]}")
    values = predictions(model.outputs, model.scores(encode(study, frame, training=False, strict=False).x))
    return PatientPrediction([output.name for output in model.outputs], frame[HORIZON].to_list(), values)


def predict_stored(
    edge: Edge, user: str, model: Predictor, scores: Callable[[Floats], Floats], only: Sequence[str] = ()
) -> pl.DataFrame:
    """A row for each patient and horizon, or for each imported row. `reason` says why one has no prediction."""
    study = _study_of(model)
    frame = (_from_facts if study.reads_facts else _from_table)(edge, study, only).with_row_index(_ROW)
    edge.audit_now(user, "features.read", frame[PATIENT].unique().sort(), study=study.name)
    usable = frame.filter(pl.col(REASON).is_null()) if study.reads_facts else frame
    x = encode(study, usable, training=False, strict=False).x
    visit = [study.cohort.date] if study.cohort.date else []
    made = prediction_table(usable, model.outputs, scores(x), visit).with_columns(usable[_ROW])
    names = {PATIENT: "patient"} | ({HORIZON: "horizon_days", REASON: "reason"} if study.reads_facts else {})
    known = frame.select(_ROW, *names).rename(names)
    return known.join(made, on=_ROW, how="left", maintain_order="left").drop(_ROW)


def _from_facts(edge: Edge, study: Study, only: Sequence[str]) -> pl.DataFrame:
    today, everyone = edge.now().date(), select(patient_table.c.patient).where(patient_table.c.present)
    with edge.database.read() as connection:
        wanted = {patients.find(connection, pseudonym) for pseudonym in only} or set(connection.scalars(everyone))
        parts = [study_frame(study, facts, as_of=today) for facts in facts_in_parts(connection, wanted)]
        return pl.concat(parts or [study_frame(study, read_facts(connection, ()), as_of=today)])


def _from_table(edge: Edge, study: Study, only: Sequence[str]) -> pl.DataFrame:
    with edge.database.read() as connection:
        frame, wanted = read_rows(connection, study), set(patients.survivors(connection, only).values())
    if frame.is_empty():
        raise NotFoundError(f'the site has imported no table for the study "{study.name}"; give it a table')
    if not wanted.issubset(frame[PATIENT]):
        raise NotFoundError(f'the table of the study "{study.name}" has no row for one of these patients')
    return frame.filter(pl.col(PATIENT).is_in(wanted)) if wanted else frame


def _study_of(model: Predictor) -> Study:
    if model.study is None:
        raise InputError("the model has no study that says how to read a stored patient; give it a table")
    return model.study
