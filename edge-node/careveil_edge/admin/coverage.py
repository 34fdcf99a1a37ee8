"""How many of a study's patients have each of its features, for the data-quality page."""

from datetime import UTC, datetime

import numpy as np
import polars as pl
from apiflask import APIBlueprint
from pydantic import BaseModel, Field
from sqlalchemy import Connection, select

from careveil.contracts.data_quality import FeatureCoverage, FilledFeature
from careveil.errors import NotFoundError
from careveil.features import PATIENT, REASON
from careveil.roles import OVERSEERS
from careveil.service.access import current_user, requires
from careveil.study import Study, read_study, ready_studies
from careveil_edge.models import active_models
from careveil_edge.records.facts import facts_in_parts
from careveil_edge.records.imports import read_rows
from careveil_edge.records.training import study_frame
from careveil_edge.runs.review import described
from careveil_edge.schema import offers, patients
from careveil_edge.service import Edge
from careveil_edge.studies.offers import known_study

blueprint = APIBlueprint("coverage", __name__, url_prefix="/api/v1")

_LEAST_PATIENTS = 3
"""A feature that fewer have is shown as empty, so that noise never hides an empty one."""
_OF_EVENTS = ("count", "ever", "begun", "current")
"""These summaries are never missing: they are zero where nothing was recorded."""


class CoverageQuery(BaseModel):
    study: str = Field(default="", max_length=63)


@blueprint.get("/site/features")
@requires(*OVERSEERS)
@blueprint.input(CoverageQuery, location="query")
@blueprint.output(FeatureCoverage)
def features(query_data: CoverageQuery) -> FeatureCoverage:
    """The studies that the site knows and, for the one that is named, how well each feature is filled."""
    edge, name = Edge.current(), query_data.study
    with edge.database.read() as connection:
        of_models = (it.study.name for it in active_models(connection).values() if it.study)
        names = sorted({*connection.scalars(select(offers.c.study)), *of_models, *ready_studies()})
        if not name:
            return FeatureCoverage(studies=names, study="", patients=0, features=[])
        if name not in names:
            raise NotFoundError("this site knows no study of that name")
        study = known_study(connection, name) or read_study(name)
        cohort, having = _patients(connection, study)
    edge.audit_now(current_user().name, "study.coverage", study=name)
    cell = edge.disclosure.cell(f"Cohort of {name}", cohort)

    def share(feature: str) -> float | None:
        if cell is None or len(having[feature]) < _LEAST_PATIENTS:
            return 0.0 if cell else None
        filled = np.array([it in having[feature] for it in cohort], dtype=np.float64)
        return min(max(round(20 * cell.mean(f"has {feature}", filled, 1)), 0), 20) / 20

    return FeatureCoverage(
        studies=names,
        study=name,
        patients=cell.patients if cell else None if cohort else 0,
        features=[
            FilledFeature(
                label=feature.label or key,
                source=described(study, key, feature)[0],
                share=share(key),
            )
            for key, feature in study.features.items()
            if feature.summary != "horizon"
        ],
    )


def _patients(connection: Connection, study: Study) -> tuple[list[str], dict[str, set[str]]]:
    """A patient has a feature if it has a value today, or on any day that the study would train on."""
    frames = [] if study.reads_facts else [read_rows(connection, study)]
    cohort, having = set[str](), {name: set[str]() for name in study.features}
    if study.reads_facts:
        # The study leaves out those who lack too much, and they are the ones to be counted here.
        lenient = study.model_copy(update={"cohort": study.cohort.model_copy(update={"max_missing": 1.0})})
        columns, today = [PATIENT, *study.features], datetime.now(UTC).date()
        for facts in facts_in_parts(connection, set(connection.scalars(select(patients.c.patient)))):
            now = study_frame(lenient, facts, as_of=today).filter(pl.col(REASON).fill_null("stale") == "stale")
            frames.append(pl.concat([now.select(columns), study_frame(lenient, facts).select(columns)]))
    for frame in frames:
        cohort.update(frame[PATIENT])
        for name in study.features.keys() & frame.columns:
            is_event = (
                study.reads_facts and study.features[name].summary in _OF_EVENTS and frame[name].dtype.is_numeric()
            )
            having[name].update(frame.filter(pl.col(name) > 0 if is_event else pl.col(name).is_not_null())[PATIENT])
    return sorted(cohort), having
