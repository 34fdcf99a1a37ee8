"""What a study may be trained on at this site."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sqlalchemy import Connection, select

from careveil.features import GENOME, PATIENT, from_facts
from careveil.federation.cohort import keyed_share
from careveil.study import Study
from careveil_edge.records.facts import facts_in_parts, read_facts
from careveil_edge.records.imports import read_rows
from careveil_edge.records.tables import patients as patient_table
from careveil_edge.service import Edge
from careveil_edge.tumour.store import calls_over

# A withdrawal is stamped before it is committed, so a frame that was read a little later may not have seen it.
_LONGEST_TRANSACTION_SECONDS = 600


@dataclass(frozen=True)
class TrainingFrame:
    frame: pl.DataFrame
    """For `careveil.features.encode`."""

    @property
    def pseudonyms(self) -> list[str]:
        """Whose each row is."""
        return self.frame[PATIENT].to_list()


def training_frame(connection: Connection, study: Study, patients: Collection[str] | None = None) -> TrainingFrame:
    """The study's rows, from facts or its imported table, for `patients` or everyone, but never one who opted out."""
    willing = set(connection.scalars(select(patient_table.c.patient).where(patient_table.c.training)))
    if patients is not None:
        willing.intersection_update(patients)
    if not study.reads_facts:
        frame = read_rows(connection, study).filter(pl.col(PATIENT).is_in(willing))
        if study.genome:
            calls, has_genome = calls_over(connection, study.genome.genes, frame[PATIENT].to_list())
            frame = frame.filter(pl.Series(has_genome, dtype=pl.Boolean)).with_columns(pl.Series(GENOME, calls))
        return TrainingFrame(frame)
    parts = [from_facts(study, facts) for facts in facts_in_parts(connection, willing)]
    return TrainingFrame(pl.concat(parts) if parts else from_facts(study, read_facts(connection, ())))


def withdrawn(connection: Connection, since: datetime) -> set[str]:
    """Who must leave a frame that was read at `since`: those who opted out, or were erased or merged, after it."""
    gone = patient_table.c.withdrawn_at >= since.timestamp() - _LONGEST_TRANSACTION_SECONDS
    return set(connection.scalars(select(patient_table.c.patient).where(gone)))


class Withdrawals:
    """Made before patients' data is read, it tells who has opted out, or been erased or merged, since."""

    def __init__(self, connection: Connection) -> None:
        recent = patient_table.c.withdrawn_at >= time.time() - _LONGEST_TRANSACTION_SECONDS
        self._query = select(patient_table.c.patient, patient_table.c.withdrawn_at).where(recent)
        self._seen = set(connection.execute(self._query))

    def later(self, connection: Connection) -> set[str]:
        return {patient for patient, _ in set(connection.execute(self._query)) - self._seen}


def held_out(edge: Edge, pseudonyms: Sequence[str], share: float) -> NDArray[np.bool_]:
    """Whether each patient is kept for validation.

    A keyed hash of the pseudonym decides, so the answer is the same in every run, depends on no other patient, and
    cannot be worked out without the site's key.
    """
    return keyed_share(edge.secret("hold-out"), pseudonyms, share)
