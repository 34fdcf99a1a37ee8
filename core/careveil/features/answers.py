"""The numbers that a study's model gives for a row, and what really happened."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from careveil.arrays import Floats
from careveil.features.matrix import Matrix, baseline_columns
from careveil.study import Study, Target

_MIN_FOLLOWED = 0.05
"""No row stands in for more than twenty, however few were followed as long."""


@dataclass(frozen=True)
class Answer:
    """One column of `Model.probabilities`: a value, or the probability of one class, or the risk by one day."""

    name: str
    """The target's."""
    target: Target
    baseline: int | None
    category: int | None = None
    """The index of its class, among more than two."""
    days: int | None = None
    """Set for a survival target."""

    @property
    def is_value(self) -> bool:
        return self.target.range is not None

    @property
    def limits(self) -> tuple[float, float]:
        return self.target.range or (0.0, 1.0)

    @property
    def label(self) -> str:
        label = self.target.label or self.name
        if self.category is not None:
            return f"{label}: {self.target.classes[self.category]}"
        return f"{label}, within {self.days} days" if self.days else label


@dataclass(frozen=True)
class Outcomes:
    """Rows x answers."""

    truth: Floats
    """The value, or 0 or 1. NaN if unknown."""
    weight: Floats
    """1, or for an event, the inverse of the chance of being followed long enough for its outcome to be known."""

    def __getitem__(self, rows: NDArray[np.bool_]) -> "Outcomes":
        return Outcomes(self.truth[rows], self.weight[rows])


def answers_of(study: Study) -> tuple[Answer, ...]:
    found = []
    for (name, target), baseline in zip(study.targets.items(), baseline_columns(study), strict=True):
        if target.kind == "multiclass":
            found += [Answer(name, target, None, category=index) for index in range(len(target.classes))]
        else:
            found += [Answer(name, target, baseline, days=days) for days in target.times or [None]]
    return tuple(found)


def outcomes_of(study: Study, matrix: Matrix) -> Outcomes:
    answers, position = answers_of(study), {name: index for index, name in enumerate(study.targets)}
    truth, weight = np.ones((2, len(matrix.y), len(answers)))
    for index, answer in enumerate(answers):
        y, time = matrix.y[:, position[answer.name]], matrix.time[:, position[answer.name]]
        if answer.days:
            truth[:, index] = happened_by(answer.days, y, time)
            weight[:, index] = 1 / np.maximum(_followed(time, y == 0, np.fmin(time, answer.days)), _MIN_FOLLOWED)
        else:
            truth[:, index] = y if answer.category is None else np.where(np.isnan(y), np.nan, y == answer.category)
    return Outcomes(truth, weight)


def happened_by(days: int, seen: Floats, time: Floats) -> Floats:
    """Whether an event had come by that day, as 1 or 0. NaN where follow-up ended sooner without it."""
    return np.where((seen == 1) & (time <= days), 1, np.where(time >= days, 0, np.nan))


def _followed(time: Floats, censored: NDArray[np.bool_], until: Floats) -> Floats:
    """Kaplan and Meier's estimate of the chance that follow-up does not end before `until`."""
    known = np.sort(time[~np.isnan(time)])
    ends, counts = np.unique(time[censored], return_counts=True)
    staying = np.cumprod(1 - counts / (len(known) - known.searchsorted(ends)))
    return np.asarray(np.append(1.0, staying)[ends.searchsorted(until)])
