"""From patients' facts and a study's models to what they say about each of them."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from careveil.arrays import Floats
from careveil.clinical.issues import Issue, Rules
from careveil.contracts.reports import Forecast, Prediction, Withheld
from careveil.features import HORIZON, INDEX_DATE, PATIENT, REASON, REASONS, encode
from careveil.model import Model
from careveil.questionnaires import scales
from careveil.site_models.blend import Blend
from careveil.site_models.ensemble import Asked, Combined, Ensemble
from careveil.study import Study, Target
from careveil_edge.records.training import study_frame

_WHY = REASONS | {
    "no_model": "The model is in the cloud, and has not answered for this patient.",
    "untrained": "Too few patients were there to train the model, so it predicts nothing.",
}


@dataclass(frozen=True)
class ForecastRows:
    """A row for each horizon of each patient who can have a prediction today."""

    frame: pl.DataFrame
    """Of the other patients too."""
    x: Floats
    clipped: NDArray[np.bool_]
    owners: list[str]
    horizon_days: list[int]
    had: dict[str | None, list[str]]
    """For each event of which only the first is predicted, the patients who have had it."""


def rows_of(study: Study, facts: pl.DataFrame, now: datetime) -> ForecastRows:
    frame = study_frame(study, facts, as_of=now.date())
    eligible = frame.filter(pl.col(REASON).is_null())
    matrix = encode(study, eligible, training=False, strict=False)
    firsts = (target.concept for target in study.targets.values() if target.first_only)
    had = {concept: facts.filter(pl.col("concept") == concept)["patient"].to_list() for concept in firsts}
    return ForecastRows(frame, matrix.x, matrix.clipped, eligible[PATIENT].to_list(), eligible[HORIZON].to_list(), had)


@dataclass(frozen=True)
class Scored:
    ensemble: Ensemble
    rows: ForecastRows
    asked: Asked
    rules: Rules
    now: datetime

    @cached_property
    def combined(self) -> Combined:
        return self.ensemble.predict(self.rows.x, self.asked)

    @cached_property
    def predictions(self) -> list[dict[int, Prediction]]:
        """For each row, by the index of the answer. Of a target's several classes, only the likeliest is there."""
        made: list[dict[int, Prediction]] = [{} for _ in self.rows.owners]
        for index in range(len(self.ensemble.answers)):
            for row, prediction in self._predictions_of(index):
                made[row][index] = prediction
        return made

    def forecasts(self) -> dict[str, Forecast]:
        """For every patient who has facts: predictions from today on, or the reason why there are none."""
        study, labels = self.ensemble.study, [each.label for each in self.ensemble.inputs]
        about = {"model": self.ensemble.members[0].id, "study": study.name, "title": study.title or study.name}
        made: dict[str, Forecast] = {}
        unanswered = "no_model" if any(each.model is None for each in self.ensemble.members) else "untrained"
        answered = np.asarray(~np.isnan(self.combined.values).all(axis=1)).tolist()
        scored = zip(
            self.predictions, answered, self.rows.clipped.tolist(), np.isnan(self.rows.x).tolist(), strict=True
        )
        for patient, index_date, reason in self.rows.frame.select(PATIENT, INDEX_DATE, REASON).iter_rows():
            predictions, has_model, outside, missing = ({}, True, [], []) if reason else next(scored)
            if patient not in made:
                why = None if predictions else reason or ("sparse" if has_model else unanswered)
                made[patient] = Forecast(
                    **about,
                    as_of=self.now,
                    index_date=index_date,
                    withheld=Withheld.model_validate({"reason": why, "message": _WHY[why]}) if why else None,
                    predictions=[],
                    clipped=list(compress(labels, outside)),
                    imputed=list(dict.fromkeys(compress(labels, missing))),
                )
            made[patient].predictions.extend(predictions.values())
        return made

    def _predictions_of(self, index: int) -> Iterator[tuple[int, Prediction]]:
        answer, combined, x = self.ensemble.answers[index], self.combined, self.rows.x
        values, target = combined.values[:, index], answer.target
        # A scale that the patient has never answered is not predicted from other patients' averages alone.
        shown = ~np.isnan(values if answer.baseline is None else values + x[:, answer.baseline])
        if target.first_only:
            shown &= ~np.isin(self.rows.owners, self.rows.had.get(target.concept, []))
        if answer.category is not None:
            classes = combined.values[:, index - answer.category :][:, : len(target.classes)]
            shown &= classes.argmax(axis=1) == answer.category
        issue = next((each for each in self.rules.issues.values() if each.concept == target.concept), None)
        baselines = _listed(np.full(len(x), np.nan) if answer.baseline is None else x[:, answer.baseline])
        lows, highs = (
            _listed(np.clip(values + side * combined.reach[:, index], *answer.limits), 2) for side in (-1, 1)
        )
        flags = np.column_stack([flagged[:, index] for flagged in combined.doubts.values()]).tolist()
        dates = {days: self.now.date() + timedelta(days=days) for days in {answer.days or 0, *self.rows.horizon_days}}
        for blend, served in combined.served:
            chances = _listed(_chances(issue, values, blend.errors[combined.horizon, index]), 3)
            shared, numbers = self._shared(index, blend), _listed(values, 6)
            basis = "site" if shared["calibrated"] else "consortium"
            for row in np.flatnonzero(shown & served).tolist():
                days, doubts = answer.days or self.rows.horizon_days[row], list(compress(combined.doubts, flags[row]))
                fields = {
                    **shared,
                    "value": numbers[row],
                    "horizon_days": days,
                    "date": dates[days],
                    "baseline": baselines[row],
                    "interval": None if lows[row] is None else {"low": lows[row], "high": highs[row], "basis": basis},
                    "problem_probability": chances[row],
                    "needs_review": bool(doubts),
                    "doubts": doubts,
                }
                if self._has_no_scale(index, blend):
                    denied = "" if answer.category is not None or values[row] > 0.5 else "not "
                    fields |= {"kind": "class", "value": None, "category": f"{denied}{shared['category']}"}
                yield row, Prediction(**fields)

    def _shared(self, index: int, blend: Blend) -> dict[str, Any]:
        answer = self.ensemble.answers[index]
        target, weights = answer.target, blend.mixture.weights[:, index].round(6).tolist()
        return {
            "target": answer.name,
            "label": target.label or answer.name,
            "concept": target.concept,
            "unit": target.unit,
            "kind": "value" if answer.is_value else "probability" if answer.category is None else "class",
            "category": None if answer.is_value else _category(target, answer.category),
            "calibrated": blend.mixture.calibrated[index],
            "weights": {name: weight for name, weight in zip(blend.members, weights, strict=True) if weight},
        }

    def _has_no_scale(self, index: int, blend: Blend) -> bool:
        """A model that gives a class alone has no probability, until the site has seen how often it is right."""
        return index in self._margins and not blend.mixture.calibrated[index]

    @cached_property
    def _margins(self) -> set[int]:
        models = [member.model for member in self.ensemble.members if isinstance(member.model, Model)]
        answers = [[output for output in model.outputs for _ in range(output.columns)] for model in models]
        return {index for each in answers for index, output in enumerate(each) if output.only_decides}


def _listed(values: Floats, digits: int | None = None) -> list[float | None]:
    listed: list[float | None] = pl.Series(
        values if digits is None else values.round(digits), nan_to_null=True
    ).to_list()
    return listed


def _chances(issue: Issue | None, values: Floats, errors: Floats) -> Floats:
    """The share of the site's held-out errors that would put each value past the threshold. It is never 0 or 1."""
    if issue is None or issue.threshold is None:
        return np.full(len(values), np.nan)
    outcomes, scale = values[:, None] + errors, scales().get(issue.concept)
    beyond = ((outcomes.round() if scale and scale.whole else outcomes) - issue.threshold) * issue.worse_by(1, 0) > 0
    return np.where(np.isnan(errors[:, 0]), np.nan, (beyond.sum(axis=1) + 0.5) / (errors.shape[1] + 1))


def _category(target: Target, index: int | None) -> str:
    """What a probability is of."""
    if target.above is not None:
        return f"above {target.above:g}"
    if target.below is not None:
        return f"below {target.below:g}"
    return str(target.classes[-1 if index is None else index]) if target.categories else "occurring"
