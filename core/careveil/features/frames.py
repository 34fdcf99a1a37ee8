"""The columns of the frames that features are made from."""

import polars as pl

PATIENT = "careveil.patient"
"""The pseudonym. Where a frame has it, it tells patients apart in place of the study's id column."""
INDEX_DATE = "careveil.index_date"
HORIZON = "careveil.horizon_days"
REASON = "careveil.reason"
GENOME = "careveil.genome"
"""For a study of genomes: an array with the call of each of its genes."""

FACT_SCHEMA = pl.Schema(
    {
        "patient": pl.String,
        "concept": pl.String,
        "date": pl.String,
        "end": pl.String,
        "recorded": pl.String,
        "value": pl.Float64,
        "category": pl.String,
    }
)
"""What `from_facts` reads. Dates are ISO text whose length is their precision. Other columns are ignored."""


def time_column(target: str) -> str:
    """In a frame made from facts: the days to that event, or to the end of follow-up."""
    return f"careveil.time.{target}"
