"""General predictions: what the federated models say about groups of patients."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import lru_cache
from itertools import compress, pairwise
from typing import NamedTuple

import numpy as np
import polars as pl
from apiflask import APIBlueprint
from sqlalchemy import func, select

from careveil.arrays import Floats
from careveil.clinical.issues import Rules
from careveil.concepts import Catalogue, Concept
from careveil.contracts.model_reports import Determinant, GeneralPredictions, Group, GroupMean, Outcome, Relations, Step
from careveil.features import HORIZON, PATIENT, REASON, encode
from careveil.features.answers import Answer, answers_of
from careveil.features.inputs import inputs_of
from careveil.features.population import Population
from careveil.model import Model
from careveil.model.outputs import trained_scores
from careveil.privacy.disclosure import Disclosure
from careveil.roles import Role
from careveil.service.access import current_user, requires
from careveil.study import Study
from careveil.study.schema import BIRTH_YEAR, DEATH
from careveil_edge.model_list import held_models
from careveil_edge.models import active_models
from careveil_edge.predictions.scoring import Scorer
from careveil_edge.records.facts import facts_in_parts
from careveil_edge.records.lines import read_lines
from careveil_edge.records.patients import may_train
from careveil_edge.records.training import study_frame
from careveil_edge.schema import patients
from careveil_edge.service import Edge

AGE = "age"

# Public cut points: quantiles would be some patient's own value.
_CUTS = {AGE: (50, 60, 70, 80), "weight": (60, 70, 80, 90), "bmi": (18.5, 25, 30, 35)}
_FINDINGS = ("stage", "smoking")


class Grouping(NamedTuple):
    name: str
    label: str
    unit: str | None
    labels: list[str]
    members: dict[str, str]
    """Each patient's label, for those who have one."""
    is_public: bool = True
    """Whether the labels are known without the site's data."""


def concepts_grouped(catalogue: Catalogue, rules: Rules) -> list[str]:
    """Every demographic, which takes in what is known of a patient's region, and a few measurements and findings."""
    demographics = [name for name, concept in catalogue.items() if concept.kind == "demographic" and name != DEATH]
    return [*demographics, "weight", "bmi", *_FINDINGS, *rules.diagnoses]


def groupings(facts: pl.DataFrame, catalogue: Catalogue, rules: Rules, today: date) -> Iterator[Grouping]:
    """By each patient's latest value."""
    latest = facts.sort("date", "recorded", "value", "category").unique(["patient", "concept"], keep="last")
    by_concept = {key[0]: part for key, part in latest.partition_by("concept", as_dict=True).items()}
    if (born := by_concept.pop(BIRTH_YEAR, None)) is not None:
        yield _banded(AGE, "Age", "years", born.with_columns(value=today.year - pl.col("value")), _CUTS[AGE])
    diagnosed: dict[str, str] = {}
    for name in concepts_grouped(catalogue, rules):
        if (part := by_concept.get(name)) is None:
            continue
        concept = catalogue[name]
        if name in rules.diagnoses:
            diagnosed |= {p: "Several" if p in diagnosed else concept.label for p in part["patient"]}
        elif concept.range:
            yield _banded(name, concept.label, concept.unit, part, _CUTS.get(name) or _round_cuts(part["value"]))
        else:
            yield _named(concept, dict(part.select("patient", "category").drop_nulls().iter_rows()))
    if diagnosed:
        yield Grouping("diagnosis", "Diagnosis", None, sorted(set(diagnosed.values())), diagnosed, is_public=False)


def _named(concept: Concept, members: dict[str, str]) -> Grouping:
    labels = list(concept.categories or sorted({*members.values()}))
    return Grouping(concept.name, concept.label, None, labels, members, is_public=bool(concept.categories))


def _banded(name: str, label: str, unit: str | None, part: pl.DataFrame, cuts: tuple[float, ...]) -> Grouping:
    labels = [f"Under {cuts[0]:,g}", *(f"{a:,g} to under {b:,g}" for a, b in pairwise(cuts)), f"{cuts[-1]:,g} or more"]
    known = part.drop_nulls("value")
    bands = np.searchsorted(cuts, known["value"].to_numpy(), side="right")
    return Grouping(name, label, unit, labels, {p: labels[b] for p, b in zip(known["patient"], bands, strict=True)})


def _round_cuts(values: pl.Series) -> tuple[float, ...]:
    """Near the quartiles, to two significant figures."""
    return tuple(sorted({float(f"{values.quantile(share) or 0:.2g}") for share in (0.25, 0.5, 0.75)}))


_STEPS = 5
_UNKNOWN = "Not recorded"


@dataclass(frozen=True)
class _Asked:
    state: object
    user: str = field(compare=False)
    """Whose request has the facts read. Those who ask later get the kept figures, and read none."""


def general_predictions(edge: Edge, user: str) -> GeneralPredictions:
    """Patients who have opted out of training are left out. The answer is kept until the data or a model changes."""
    with edge.database.read() as connection:
        changes = func.count(), func.sum(patients.c.revision)
        data = tuple(connection.execute(select(*changes).where(patients.c.present, may_train(connection))).one())
        withdrawn = connection.scalar(select(func.max(patients.c.withdrawn_at)))
        models = tuple((model.id, model.sha256) for model in held_models(connection))
    return _worked_out(edge, _Asked((edge.now().date(), data, withdrawn, models), user))


@lru_cache(maxsize=1)
def _worked_out(edge: Edge, asked: _Asked) -> GeneralPredictions:
    catalogue, rules, now = edge.part(Scorer).catalogue, edge.part(Scorer).rules, edge.now()
    grouped = [read_lines([])]
    with edge.database.read() as connection:
        provenance = {model.id: model.provenance for model in held_models(connection)}
        models = {
            name: (model, model.study)
            for name, model in active_models(connection).items()
            if model.study and model.study.reads_facts and not any(output.only_decides for output in model.outputs)
            # One from the site's encrypted store has no noise, and holds the exact means of its patients.
            if any(trained_scores(model.outputs)) and not _is_the_sites_own(model, provenance[name])
        }
        predicted: dict[str, dict[str, Floats]] = {name: {} for name in models}
        willing = select(patients.c.patient).where(patients.c.present, may_train(connection))
        counted = connection.scalars(willing).all() if models else []
        for facts in facts_in_parts(connection, counted):
            grouped.append(facts.filter(pl.col("concept").is_in(concepts_grouped(catalogue, rules))))
            for name, (model, study) in models.items():
                predicted[name] |= _predicted(model, study, facts, now)
    if counted:
        edge.audit_now(asked.user, "features.read", sorted(counted), purpose="population")
    ways = list(groupings(pl.concat(grouped), catalogue, rules, now.date()))
    found = []
    for name, (model, study) in models.items():
        answers = list(compress(answers_of(study), trained_scores(model.outputs)))
        determinants = {way.name: _compared(way, predicted[name], answers, edge.disclosure) for way in ways}
        for varied in _varied(model, study, {**model.provenance, **provenance[name]}):
            determinants.setdefault(varied.name, varied).steps = varied.steps
        found.append(
            Relations(
                model=name,
                title=study.title or study.name,
                horizon_days=min(study.horizon_days or [0]),
                as_of=now,
                outcomes=[_outcome(answer, rules) for answer in answers],
                determinants=[each for each in determinants.values() if each.groups or each.steps],
            )
        )
    return GeneralPredictions(models=found)


def _is_the_sites_own(model: Model, provenance: dict[str, object]) -> bool:
    return {**model.provenance, **provenance}.get("source") == "encrypted"


def _predicted(model: Model, study: Study, facts: pl.DataFrame, now: datetime) -> dict[str, Floats]:
    if facts.is_empty():
        return {}
    frame = study_frame(study, facts, as_of=now.date())
    frame = frame.filter(pl.col(REASON).is_null() & (pl.col(HORIZON) == pl.col(HORIZON).min()))
    if frame.is_empty():
        return {}
    answers = model.probabilities(encode(study, frame, training=False, strict=False).x)
    return dict(zip(frame[PATIENT], answers[:, trained_scores(model.outputs)], strict=True))


def _compared(
    way: Grouping, predicted: dict[str, Floats], answers: Sequence[Answer], disclosure: Disclosure
) -> Determinant:
    """An empty group looks like a small one. Labels that only the data gives are listed only if they are shown."""
    members: dict[str, list[str]] = {label: [] for label in way.labels}
    for patient in predicted:
        members.setdefault(way.members.get(patient, _UNKNOWN), []).append(patient)
    groups = []
    for label, names in members.items():
        if cell := disclosure.cell(f"{way.label}: {label}", names):
            estimates = []
            for answer, values in zip(answers, np.array([predicted[name] for name in names]).T, strict=True):
                figures = cell.interval(answer.label, values, answer.limits[1] - answer.limits[0])
                mean, low, high = np.clip(figures, *answer.limits)
                estimates.append(GroupMean(mean=mean, low=low, high=high))
            groups.append(Group(label=label, patients=cell.patients, estimates=estimates))
        elif way.is_public and label != _UNKNOWN:
            groups.append(Group(label=label, patients=None, estimates=[]))
    has_any = any(group.patients and group.label != _UNKNOWN for group in groups)
    return Determinant(name=way.name, label=way.label, unit=way.unit, groups=groups if has_any else [], steps=[])


def _varied(model: Model, study: Study, provenance: dict[str, object]) -> Iterator[Determinant]:
    """Each feature in turn, across two deviations from its mean. It needs no patient, so any clinic can see it."""
    inputs = inputs_of(study)
    usual = Population.of_model(inputs, provenance, model.preprocessing.fill)
    average = np.array([min(each.horizons, default=mean) for each, mean in zip(inputs, usual.mean, strict=True)])
    scores = {target.concept for target in study.targets.values()}
    for column, each in enumerate(inputs):
        feature = study.features[each.feature]
        if each.horizons or each.is_switch or feature.categories or feature.concept in scores:
            continue
        low, high = np.clip(average[column] + np.array([-2, 2]) * usual.scale[column], each.low, each.high)
        values = sorted({float(f"{value:.2g}") for value in np.linspace(low, high, _STEPS)})
        rows = np.tile(average, (len(values), 1))
        rows[:, column] = values
        answers = model.probabilities(rows)[:, trained_scores(model.outputs)].tolist()
        steps = [Step(value=v, answers=a) for v, a in zip(values, answers, strict=True)]
        name = AGE if feature.summary == "age" else feature.concept or each.feature
        yield Determinant(name=name, label=each.label, unit=each.unit, groups=[], steps=steps)


def _outcome(answer: Answer, rules: Rules) -> Outcome:
    issues = (issue for issue in rules.issues.values() if answer.is_value and issue.concept == answer.target.concept)
    issue = next(issues, None)
    return Outcome(
        label=answer.label,
        is_probability=not answer.is_value,
        range=answer.limits,
        better=issue.better if issue else None,
        threshold=issue.threshold if issue else None,
    )


blueprint = APIBlueprint("population", __name__, url_prefix="/api/v1")


@blueprint.get("/population")
@requires(Role.CLINICIAN, Role.RESEARCHER)
@blueprint.output(GeneralPredictions)
def population() -> GeneralPredictions:
    """How age, weight, region and other determinants relate to what each federated model predicts."""
    edge = Edge.current()
    edge.audit_now(current_user().name, "population.read")
    return general_predictions(edge, current_user().name)
