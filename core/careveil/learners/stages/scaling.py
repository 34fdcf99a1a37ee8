"""Imputation and scaling, from what the opening stage found, and their way into the finished model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from careveil.arrays import Floats, Ints
from careveil.federation.layout import ColumnLayout, layout_of
from careveil.federation.stages import Rows, State
from careveil.model import Affine, Model, Output, Preprocessing
from careveil.model.layers import Layer
from careveil.model.outputs import Link
from careveil.study import Study, Target


@dataclass(frozen=True)
class Scaling:
    """A missing value becomes its column's mean, and a feature that is often missing gets a 0/1 column that says so.

    All those columns are then standardised, as are targets that are numbers. Without differential privacy this is
    scikit-learn's `SimpleImputer(add_indicator=True)` and `StandardScaler` on the pooled rows.
    """

    layout: ColumnLayout
    patients: float
    """Under differential privacy the noised number of patients; otherwise the number of rows."""
    fill: Floats
    marks: Ints
    centre: Floats
    scale: Floats
    target_means: Floats
    """For each of the targets' columns: the mean, or the share of the class."""
    target_scales: Floats
    """What each is divided by: a number's standard deviation or mean, as its learner says, and 1 for a class."""
    target_centres: Floats
    """What is first taken from each: the mean of a number that is standardised, and otherwise nothing."""
    link: Link
    """Of the numbers."""

    @classmethod
    def of(cls, study: Study, state: State) -> Self:
        layout, private = layout_of(study), study.privacy.epsilon is not None
        features = len(layout.low)
        mean, variance, missing = (state[name][:features] for name in ("mean", "variance", "missing"))
        firsts = np.unique(layout.feature_of, return_index=True)[1]
        rare = 0.03 if private else 1e-12
        marks = firsts[(missing[firsts] > rare) & (missing[firsts] < 1 - rare)]
        variance = np.append(variance * np.maximum(1 - missing, 0.5 * private), missing[marks] * (1 - missing[marks]))
        reach = np.append(np.maximum(layout.high - layout.low, 1e-300) / 2, np.full(len(marks), 0.5))
        if private:
            # Scaling a rare category up to variance 1 would make its few patients long, and so clipped.
            indicator = np.append(layout.indicator, np.ones(len(marks), dtype=bool))
            variance = np.maximum(variance, np.where(indicator, 0.09, (0.01 * reach) ** 2))
            tied = np.flatnonzero(state.get("tied", ()))
            variance[tied] = 0.09 * (2 * reach[tied]) ** 2
        ranges = np.array([target.range or (0.0, 0.0) for target in layout.targets.values()])
        target_reach = np.repeat(np.ptp(ranges, axis=1) / 2, layout.widths)
        spec, means = study.learner.spec, state["mean"][features:]
        if spec.scaling == "mean":
            # A mean that cannot be told from zero counts as the least that could.
            units = np.maximum(means, np.sqrt(state["mean_doubt"][features:]) + 1e-9 * target_reach)
        else:
            units = _deviation(state["variance"][features:], target_reach)
        return cls(
            layout,
            patients=max(float(state["patients"]), 1.0),
            fill=mean,
            marks=marks,
            centre=np.append(mean, missing[marks]),
            scale=_deviation(variance, reach),
            target_means=means,
            target_scales=np.where(layout.is_number, units, 1.0),
            target_centres=np.where(layout.is_number & (spec.scaling == "standard"), means, 0.0),
            link=spec.link,
        )

    @property
    def columns(self) -> int:
        return len(self.centre)

    @property
    def score_scales(self) -> Floats:
        """Multiplied by these, and with `score_centres` added, scores for `targets` become the model's."""
        return np.ones_like(self.target_scales) if self.link == "log" else self.target_scales

    @property
    def score_centres(self) -> Floats:
        return np.log(self.target_scales) if self.link == "log" else self.target_centres

    @property
    def version(self) -> tuple[bytes, ...]:
        """Changes whenever `design` does, for `Rows.keep`."""
        return self.centre.tobytes(), self.scale.tobytes(), self.marks.tobytes()

    def design(self, rows: Rows) -> Floats:
        """Rows x `columns`: filled, marked and standardised."""
        return self.design_with_ones(rows)[:, :-1]

    def design_with_ones(self, rows: Rows) -> Floats:
        """`design` and a last column of ones, for an intercept."""

        def compute() -> Floats:
            unknown = np.isnan(rows.x)
            design = np.hstack(
                [np.where(unknown, self.fill, rows.x), unknown[:, self.marks], np.ones((len(unknown), 1))]
            )
            design[:, :-1] -= self.centre
            design[:, :-1] /= self.scale
            return design

        return rows.keep("design", self.version, compute)

    def targets(self, rows: Rows) -> Floats:
        """Rows x the targets' columns (`layout.spans`): standardised numbers, 0/1 for classes, NaN if unknown."""
        version = self.target_centres.tobytes(), self.target_scales.tobytes()
        return rows.keep(
            "targets", version, lambda: (self.layout.spread(rows.y) - self.target_centres) / self.target_scales
        )

    def model(self, layers: Sequence[Layer]) -> Model:
        """The model of layers that go from `design` to `targets`, with the scaling folded into their `Affine` ends.

        An event's scores, one for each of its times, are the complementary log-log of the risk by then.
        """
        first, *rest = layers
        assert isinstance(first, Affine)
        weights = first.weights / self.scale
        *chain, last = Affine(weights, first.bias - weights @ self.centre), *rest
        assert isinstance(last, Affine)
        return Model.from_layers(
            [*chain, self.in_units(last)],
            (self.layout.low, self.layout.high),
            outputs=outputs_of(self.layout.targets, self.link),
            fill=self.fill,
            marks=self.marks.tolist(),
            names=self.layout.names,
        )

    def in_units(self, last: Affine) -> Affine:
        """From a layer that gives scores for `targets` to one that gives the model's."""
        repeats = np.repeat(
            [len(target.times or [None]) for target in self.layout.targets.values()], self.layout.widths
        )
        scales, centres = np.repeat(self.score_scales, repeats), np.repeat(self.score_centres, repeats)
        return Affine(last.weights * scales[:, None], last.bias * scales + centres)


def outputs_of(targets: Mapping[str, Target], link: Link = "identity") -> list[Output]:
    """One for each target, and for an event one for each of its times."""
    return [output for name, target in targets.items() for output in _outputs(name, target, link)]


def same_variables(study: Study, current: Model) -> bool:
    """The model takes this study's columns and predicts its targets, with its link."""
    same_columns = current.preprocessing.names == layout_of(study).names
    same_link = all(output.classes or output.link == study.learner.spec.link for output in current.outputs)
    return same_columns and same_link and current.study is not None and current.study.targets == study.targets


def with_every_mark(first: Affine, steps: Preprocessing) -> Floats:
    """A first layer's weights on each column, on each column's missing mark, and lastly its bias."""
    laid_out = np.zeros((len(first.bias), 2 * steps.columns + 1))
    laid_out[:, [*range(steps.columns), *(steps.columns + mark for mark in steps.marks)]] = first.weights
    laid_out[:, -1] = first.bias
    return laid_out


def on_design(laid_out: Floats, scaling: Scaling) -> tuple[Floats, Floats]:
    """From `with_every_mark` to the weights and the bias on `scaling.design`."""
    columns = len(scaling.fill)
    raw = laid_out[:, [*range(columns), *(columns + scaling.marks)]]
    return raw * scaling.scale, laid_out[:, -1] + raw @ scaling.centre


def _outputs(name: str, target: Target, link: Link) -> list[Output]:
    if target.times:
        return [Output(f"{name}_by_{days}", "cloglog", target.classes) for days in target.days]
    return [Output(name, link, range=target.range) if target.range else Output(name, "logistic", target.classes)]


def _deviation(variance: Floats, reach: Floats) -> Floats:
    """A column that is constant, as far as the sums can tell, keeps the scale of its range."""
    return np.where(variance > (1e-5 * reach) ** 2, np.sqrt(np.maximum(variance, 0)), np.maximum(reach, 1e-150))


def silent_model(study: Study, why: str) -> Model:
    """The model of a run that learns nothing. It gives no prediction."""
    layout, outputs = layout_of(study), [replace(it, untrained=why) for it in outputs_of(study.targets)]
    scores = sum(output.width for output in outputs)
    layer = Affine(np.zeros((scores, len(layout.names))), np.zeros(scores))
    return Model.from_layers([layer], (layout.low, layout.high), outputs=outputs, fill=layout.low, names=layout.names)
