"""How one member, the blend and the baseline do on a site's held-out patients."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from careveil.arrays import Floats
from careveil.clinical.model_reports import MIN_SHOWN, Accuracy, CalibrationPoint, Performance, Subgroup
from careveil.clinical.population import shown_groups
from careveil.ensembles.blend import HeldOut, calibrating_rows
from careveil.ensembles.calibration import conformal_reach
from careveil.features.answers import Answer
from careveil.features.inputs import feature_numbers, inputs_of
from careveil.learners.metrics import binary_figures
from careveil.study import Study

_CALIBRATION_POINTS = 10
_AGES = (0, 50, 65, 75, 200)

Rows = NDArray[np.bool_]


@dataclass(frozen=True)
class Judge:
    study: Study
    x: Floats
    held: HeldOut
    combined: Floats
    """Rows x answers, from `Blend.fit`."""
    averages: Floats
    """Each answer's mean among the training patients."""

    def performance(self, member: int, index: int, answer: Answer) -> Performance | None:
        said, known = self.held.said[member, :, index], self.held.known(index)
        if not self.held.is_enough(known) or np.isnan(said).any():
            return None
        baseline = np.full(len(said), self.averages[index])
        if answer.baseline is not None:
            baseline = np.where(np.isnan(self.x[:, answer.baseline]), baseline, self.x[:, answer.baseline])

        def accuracy(values: Floats, rows: Rows = known) -> Accuracy:
            truth, weight = self.held.outcomes.truth[rows, index], self.held.outcomes.weight[rows, index]
            if answer.is_value:
                return Accuracy(error=np.abs(values[rows] - truth).mean())
            figures = binary_figures(values[rows], weight * truth, weight * (1 - truth))
            return Accuracy(error=figures["brier"], auc=figures["auc"])

        return Performance(
            patients=self._count(known),
            rows=known.sum(),
            model=accuracy(said),
            combined=accuracy(np.where(np.isnan(self.combined[:, index]), baseline, self.combined[:, index])),
            baseline=accuracy(baseline),
            baseline_label="The site's average" if answer.baseline is None else "The score stays as it is",
            coverage=self._coverage(index) if answer.is_value else None,
            calibration=list(self._calibration(said, index)),
            subgroups=[
                Subgroup(
                    feature=feature,
                    group=group,
                    patients=None if rows is None else self._count(rows),
                    error=None if rows is None else accuracy(said, rows).error,
                    baseline_error=None if rows is None else accuracy(baseline, rows).error,
                )
                for feature, groups in self._subgroups()
                for group, rows in self._suppressed({name: rows & known for name, rows in groups.items()}).items()
            ],
        )

    def _count(self, rows: Rows) -> int:
        return len(np.unique(self.held.patients[rows]))

    def _coverage(self, index: int) -> float:
        """Each fold is judged by the intervals that the other folds give."""
        errors, folds, covered = self.held.outcomes.truth[:, index] - self.combined[:, index], self.held.folds, []
        for horizon in np.unique(self.held.horizon).tolist():
            calibrating = calibrating_rows(self.held, index, horizon)
            for fold in np.unique(folds).tolist():
                if (others := calibrating & (folds != fold)).any():
                    own = self.held.known(index) & (folds == fold) & (self.held.horizon == horizon)
                    covered.append(np.abs(errors[own]) <= conformal_reach(errors[others], self.held.patients[others]))
        return float(np.concatenate(covered).mean())

    def _calibration(self, said: Floats, index: int) -> Iterator[CalibrationPoint]:
        known = np.flatnonzero(self.held.known(index))
        points = min(_CALIBRATION_POINTS, self._count(self.held.known(index)) // MIN_SHOWN)
        for rows in np.array_split(known[said[known].argsort(kind="stable")], points):
            weight = self.held.outcomes.weight[rows, index]
            if (patients := len(np.unique(self.held.patients[rows]))) >= MIN_SHOWN:
                predicted, observed = np.average([said[rows], self.held.outcomes.truth[rows, index]], 1, weight)
                yield CalibrationPoint(predicted=predicted, observed=observed, patients=patients)

    def _subgroups(self) -> Iterator[tuple[str, dict[str, Rows]]]:
        """By age, by horizon, and by each feature that has categories or is a yes or no."""
        inputs = inputs_of(self.study)
        numbers = feature_numbers(inputs)
        for number, feature in enumerate(self.study.features.values()):
            own, first = self.x[:, numbers == number], inputs[int((numbers == number).argmax())]
            if feature.summary == "age":
                bands = {_band(low, high): (low <= own[:, 0]) & (own[:, 0] < high) for low, high in pairwise(_AGES)}
                yield first.label, bands
            elif first.horizons:
                yield first.label, {f"{days} days": own[:, 0] == days for days in first.horizons}
            elif first.is_switch:
                masks = own.T == 1 if own.shape[1] > 1 else (own[:, 0] == 0, own[:, 0] == 1)
                yield first.label, dict(zip(map(str, feature.categories or ("no", "yes")), masks, strict=True))

    def _suppressed(self, groups: dict[str, Rows]) -> dict[str, Rows | None]:
        """None for a group that may not be shown, and nothing at all if no group may be or there is only one."""
        groups = {name: rows for name, rows in groups.items() if rows.any()}
        shown = shown_groups([self._count(rows) for rows in groups.values()])
        if len(groups) < 2 or not any(shown):
            return {}
        return {name: rows if show else None for (name, rows), show in zip(groups.items(), shown, strict=True)}


def _band(low: int, high: int) -> str:
    return f"under {high}" if low == _AGES[0] else f"{low} and over" if high == _AGES[-1] else f"{low} to {high - 1}"
