"""A study's rows, and which of them it may be trained on at this site."""

from collections.abc import Collection, Sequence
from datetime import date

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sqlalchemy import Connection, select

from careveil.concepts import catalogue
from careveil.features import GENOME, PATIENT, Matrix, from_facts
from careveil.federation.cohort import keyed_share
from careveil.study import Study
from careveil_edge.records.facts import facts_in_parts, read_facts
from careveil_edge.records.genomes import calls_over
from careveil_edge.records.imports import read_rows
from careveil_edge.records.patients import may_train
from careveil_edge.schema import patients as patient_table
from careveil_edge.service import Edge


def willing_patients(connection: Connection) -> set[str]:
    return set(connection.scalars(select(patient_table.c.patient).where(may_train(connection))))


def study_frame(study: Study, facts: pl.DataFrame, *, as_of: date | None = None) -> pl.DataFrame:
    """For training and prediction alike. Only the built-in drugs go on with no end, so that all sites agree."""
    drugs = {name for name, concept in catalogue().items() if concept.kind == "medication"}
    return from_facts(study, facts, as_of=as_of, lasting=drugs)


def training_frame(
    connection: Connection, study: Study, patients: Collection[str] | None = None, as_of: date | None = None
) -> pl.DataFrame:
    """The study's rows, from facts or its imported table, for `patients` or everyone, but never one who opted out.

    With `as_of`, rows from facts are those that a model would be given on that day.
    """
    willing = willing_patients(connection)
    if patients is not None:
        willing.intersection_update(patients)
    if not study.reads_facts:
        frame = read_rows(connection, study).filter(pl.col(PATIENT).is_in(willing))
        if study.genome:
            calls, has_genome = calls_over(connection, study.genome.genes, frame[PATIENT].to_list())
            frame = frame.filter(pl.Series(has_genome, dtype=pl.Boolean)).with_columns(pl.Series(GENOME, calls))
        return frame
    parts = [study_frame(study, facts, as_of=as_of) for facts in facts_in_parts(connection, willing)]
    return pl.concat(parts) if parts else study_frame(study, read_facts(connection, ()), as_of=as_of)


def with_a_target(matrix: Matrix, frame: pl.DataFrame) -> tuple[Matrix, list[str]]:
    """Those of a frame's encoded rows that tell of a target, and whose each is."""
    usable = matrix.is_informative
    return matrix.only(usable), frame[PATIENT].filter(pl.Series(usable)).to_list()


def held_out(edge: Edge, pseudonyms: Sequence[str], share: float) -> NDArray[np.bool_]:
    """Whether each patient is kept for validation.

    A keyed hash of the pseudonym decides, so the answer is the same in every run, depends on no other patient, and
    cannot be worked out without the site's key.
    """
    return keyed_share(edge.secret("hold-out"), pseudonyms, share)
