"""Features from synthetic facts, for a whole site and for one patient; and reading a table."""

import argparse
import datetime
import io
import time

import numpy as np
import polars as pl

from benchmarks.report import duration, median_seconds, print_table, size
from careveil.features import FACT_SCHEMA, encode, from_facts
from careveil.study import Study, read_study
from careveil.tables import parse_table

SCALES = [f"qlq_c30.{code}" for code in ("QL", "FA", "PA", "SL", "EF")]
VISITS = 19
TODAY = datetime.date(2025, 1, 1)


def synthetic_facts(patients: int) -> pl.DataFrame:
    """100 facts a patient, in no order, nearly all of which the study reads. A fifth are recorded late."""
    random = np.random.default_rng(0)
    concepts = [*SCALES * VISITS, "birth_year", "breast_cancer", "chemotherapy", "chemotherapy", "weight"]
    visit = np.concatenate([np.arange(VISITS).repeat(len(SCALES)), [0, 0, 1, 6, 2]])
    days = 18_200 + 91 * np.arange(VISITS) + random.integers(0, 30, (patients, VISITS))
    day = days[:, visit].ravel()
    late = np.where(random.random((patients, VISITS)) < 0.2, days + 3, np.nan)[:, visit].ravel()
    kind = np.tile(np.arange(len(concepts)), patients)
    order = random.permutation(len(kind))
    value = np.where(kind == concepts.index("birth_year"), 1960, random.integers(0, 13, len(kind)) * 100 / 12)

    def iso(numbers: np.ndarray) -> pl.Series:
        return pl.Series(numbers[order], nan_to_null=True).cast(pl.Int32).cast(pl.Date).cast(pl.String)

    pseudonyms = pl.Series([random.bytes(16).hex() for _ in range(patients)])
    frame = pl.DataFrame(
        {
            "patient": pseudonyms.gather(order // len(concepts)),
            "concept": pl.Series(concepts).gather(kind[order]),
            "date": iso(day),
            "recorded": iso(late),
            "value": value[order],
        }
    )
    return frame.with_columns(end=None, category=None).cast(dict(FACT_SCHEMA))


def once(label: str, study: Study, facts: pl.DataFrame, as_of: datetime.date | None) -> list[str]:
    wall, processor = time.perf_counter(), time.process_time()
    matrix = encode(study, from_facts(study, facts, as_of=as_of), training=as_of is None)
    times = [duration(time.perf_counter() - wall), duration(time.process_time() - processor)]
    return [label, f"{facts.height:,}", f"{len(matrix.x):,}", *times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--patients", type=int, default=100_000)
    patients = parser.parse_args().patients
    study = read_study("quality-of-life")
    facts, one = synthetic_facts(patients), synthetic_facts(1)
    [single] = median_seconds(lambda: encode(study, from_facts(study, one, as_of=TODAY), training=False))
    rows = [
        once(f"{patients:,} patients, training", study, facts, None),
        once(f"{patients:,} patients, prediction", study, facts, TODAY),
        ["One patient, prediction", one.height, 1, "", duration(single)],
    ]
    print_table("Facts to features: quality-of-life", ["Work", "Facts", "Rows", "Wall time", "Processor time"], rows)

    values = np.random.default_rng(0).normal(100, 15, (patients, 30)).round(2)
    frame, parquet = pl.DataFrame(values), io.BytesIO()
    frame.write_parquet(parquet)
    files = {
        "CSV": frame.write_csv().encode(),
        "CSV with semicolons and decimal commas": frame.write_csv(separator=";", decimal_comma=True).encode(),
        "Parquet": parquet.getvalue(),
    }
    print_table(
        f"Reading a table of {patients:,} rows and 30 columns",
        ["Format", "Size", "Processor time"],
        (
            [name, size(len(content)), duration(*median_seconds(lambda c=content: parse_table(c), repeats=3))]
            for name, content in files.items()
        ),
    )


if __name__ == "__main__":
    main()
