"""From a table or from facts to one feature matrix, by the same code for training and for prediction."""

from careveil.features.facts import REASONS, from_facts
from careveil.features.frames import FACT_SCHEMA, GENOME, HORIZON, INDEX_DATE, PATIENT, REASON
from careveil.features.matrix import Column, Matrix, baseline_columns, columns, encode

__all__ = [
    "FACT_SCHEMA",
    "GENOME",
    "HORIZON",
    "INDEX_DATE",
    "PATIENT",
    "REASON",
    "REASONS",
    "Column",
    "Matrix",
    "baseline_columns",
    "columns",
    "encode",
    "from_facts",
]
