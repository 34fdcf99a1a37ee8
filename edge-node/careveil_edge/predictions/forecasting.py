"""From patients' facts and a model to what it says about each of them."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from careveil.clinical.reports import Forecast, Prediction, Withheld
from careveil.features import (
    HORIZON,
    INDEX_DATE,
    PATIENT,
    REASON,
    REASONS,
    baseline_columns,
    columns,
    encode,
    from_facts,
)
from careveil.model import Model
from careveil.model.outputs import Output, split
from careveil.study import Study, Target


class _Slot(NamedTuple):
    """What one output of a model is about."""

    name: str
    target: Target
    baseline: int | None
    days: int | None
    """Set for a survival target, which has an output for each of its times."""


def forecast(model_id: str, model: Model, study: Study, facts: pl.DataFrame, now: datetime) -> dict[str, Forecast]:
    """A forecast for every patient who has facts: predictions from today on, or the reason why there are none."""
    frame = from_facts(study, facts, as_of=now.date())
    matrix = encode(study, frame, training=False, strict=False)
    eligible = frame[REASON].is_null().to_numpy()
    x, clipped = matrix.x[eligible], matrix.clipped[eligible]
    horizons = frame[HORIZON].to_numpy()[eligible].tolist()
    by_output = [
        [_prediction(slot, output, linked, row, days, now) for linked, row, days in zip(part, x, horizons, strict=True)]
        for slot, (output, part) in zip(_slots(study), _linked(model, x), strict=True)
    ]
    labels = [study.features[column.feature].label or column.feature for column in columns(study)]

    made: dict[str, Forecast] = {}
    scored = zip(zip(*by_output, strict=True), clipped.tolist(), np.isnan(x).tolist(), strict=True)
    for patient, index_date, reason in frame.select(PATIENT, INDEX_DATE, REASON).iter_rows():
        if patient not in made:
            title = study.title or study.name
            made[patient] = Forecast(model=model_id, study=study.name, title=title, as_of=now, index_date=index_date)
        if reason:
            made[patient].withheld = Withheld(reason=reason, message=REASONS[reason])
        else:
            predictions, outside, missing = next(scored)
            made[patient].predictions += predictions
            made[patient].clipped = list(compress(labels, outside))
            made[patient].imputed = list(dict.fromkeys(compress(labels, missing)))
    return made


def _slots(study: Study) -> Iterator[_Slot]:
    for (name, target), baseline in zip(study.targets.items(), baseline_columns(study), strict=True):
        yield from (_Slot(name, target, baseline, days) for days in target.times or [None])


def _linked(model: Model, x: Any) -> list[tuple[Output, list[list[float]]]]:
    scores = model.scores(x) if len(x) else np.empty((0, model.width))
    return [(output, output.linked(part).tolist()) for output, part in split(model.outputs, scores)]


def _prediction(slot: _Slot, output: Output, linked: list[float], row: Any, horizon: int, now: datetime) -> Prediction:
    target, days = slot.target, slot.days or horizon
    baseline = None if slot.baseline is None or np.isnan(row[slot.baseline]) else float(row[slot.baseline])
    value: float | None = round(max(linked), 6)
    kind: Any
    if target.kind == "continuous":
        kind, category = "value", None
    elif target.kind == "multiclass":
        kind, category = "class", str(target.classes[linked.index(max(linked))])
    elif output.link == "margin":
        kind, category = "class", _positive(target) if linked[0] else f"not {_positive(target)}"
    else:
        kind, category = "probability", _positive(target)
    return Prediction(
        target=slot.name,
        label=target.label or slot.name,
        concept=target.concept,
        unit=target.unit,
        kind=kind,
        value=None if output.link == "margin" else value,
        category=category,
        horizon_days=days,
        date=now.date() + timedelta(days=days),
        baseline=baseline,
    )


def _positive(target: Target) -> str:
    if target.above is not None:
        return f"above {target.above:g}"
    if target.below is not None:
        return f"below {target.below:g}"
    return str(target.classes[-1]) if target.categories else "occurring"
