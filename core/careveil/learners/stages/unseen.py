"""The feature columns that had one value for everyone, so that a model can learn nothing of any other.

Under differential privacy a noised variance cannot tell a constant from a number with a generous range. So the opening
stage first hashes each number's values into cells, where a constant fills one. If any column seems to, its later rounds
count the patients who differ.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from careveil.arrays import Floats, Ints
from careveil.federation.layout import layout_of
from careveil.federation.stages import Part, Rows, State, Total
from careveil.privacy.clipping import Binned, DenseTerms, RowTerms
from careveil.study import Study

ESTIMATED = "estimated_columns"
"""In a state: columns of which a later stage has found enough to give an estimate."""

_CELLS = 113
"""A prime, so that values which differ by a round number never share a cell."""
_DEVIATIONS = 3
_MOST_DIFFERING = 0.1
"""This keeps a small cohort, in which every count is within noise of none, from losing its common columns."""
_ROUNDING = 1e-7


@dataclass(frozen=True)
class Ties:
    """Its part of the opening stage.

    Of the feature columns, `state["tied"]` are those in which few patients differ, so that their spread is no unit to
    scale by. `state["constant"]` are those in which nobody may. A few can show a strong effect, so that test is strict.
    """

    study: Study

    @cached_property
    def columns(self) -> Ints:
        """A category or a yes or no needs only its mean."""
        layout, facts = layout_of(self.study), [name for name, it in self.study.features.items() if it.is_yes_or_no]
        return np.flatnonzero(~layout.indicator & ~np.isin(layout.features, facts) & (layout.high > layout.low))

    def parts(self, state: State) -> dict[str, Part]:
        if "suspects" not in state:
            count = len(self.columns)
            return {"cells": Part((count, _CELLS), math.sqrt(count), 0.15)} if count else {}
        count = len(state["suspects"])
        return {"differing": Part((count,), math.sqrt(min(count, 2 + count / 4)), 1.0)} if count else {}

    def contribute(self, state: State, rows: Rows) -> dict[str, RowTerms]:
        columns, layout = state.get("suspects", self.columns), layout_of(self.study)
        values, steps = rows.x[:, columns], 10 ** (np.floor(np.log10((layout.high - layout.low)[columns])) - 6)
        weights = ~np.isnan(values) * rows.weights[:, None]
        cells = np.rint(np.nan_to_num(values - layout.low[columns]) / steps).astype(np.int64) % _CELLS
        if "suspects" in state:
            # Values that share a cell by chance are told apart by their distance from the mean.
            near = np.maximum(5 * np.sqrt(state["mean_doubt"][columns]), 0.05 * (layout.high - layout.low)[columns])
            differs = (cells != state["commonest"]) | (np.abs(values - state["mean"][columns]) > near)
            return {"differing": DenseTerms(weights * differs)}
        return {"cells": Binned(cells + _CELLS * np.arange(len(columns)), weights, _CELLS * len(columns))}

    def update(self, state: State, totals: Mapping[str, Total], known: Floats) -> State:
        """`known` is how many patients have each column."""
        if cells := totals.get("cells"):
            fullest = cells.value.max(axis=1)
            is_full = fullest > np.maximum(0.9 * known[self.columns] - _DEVIATIONS * cells.noise, 3.5 * cells.noise)
            return {"suspects": self.columns[is_full], "commonest": cells.value.argmax(axis=1)[is_full]}
        if not (total := totals.get("differing")):
            return {}
        precision = state.get("_differing_precision", 0) + total.noise**-2
        weighted = state.get("_differing", 0) + total.value * total.noise**-2
        differing, noise = np.full(len(layout_of(self.study).low), np.inf), precision**-0.5
        differing[state["suspects"]] = weighted / precision
        constant = differing <= np.minimum(2.5 * noise, _MOST_DIFFERING * known[: len(differing)])
        found = {"constant": constant, "tied": differing <= np.minimum(4 * noise, known[: len(differing)] / 4)}
        return found | {"_differing": weighted, "_differing_precision": np.array(precision)}


def unseen_values(study: Study, state: State) -> dict[int, float]:
    """Each column that, as far as noise lets the sums tell, had one value for everyone, with that value or NaN."""
    layout, patients = layout_of(study), max(float(state["patients"]), 1.0)
    mean, variance, missing, doubt = (
        state.get(f"_described_{name}", state[name])[: len(layout.low)]
        for name in ("mean", "variance", "missing", "mean_doubt")
    )
    least_known = min(_DEVIATIONS * float(state.get("_missing_noise", 0)) / patients, 3 * _MOST_DIFFERING)
    least_share = np.minimum(_DEVIATIONS * np.sqrt(doubt), _MOST_DIFFERING)
    is_absent = 1 - missing <= least_known + _ROUNDING
    # The share of whole numbers that are not at an end of their range is at most their mean's distance from it.
    whole = [name for name, it in study.features.items() if it.is_yes_or_no or it.whole or it.summary == "count"]
    nearest = np.where(mean - layout.low < layout.high - mean, layout.low, layout.high)
    is_whole = layout.indicator | np.isin(layout.features, whole)
    is_at_end = is_whole & (np.abs(mean - nearest) <= least_share + _ROUNDING)
    is_constant = state.get("constant", False) | (np.sqrt(variance) <= 5e-6 * (layout.high - layout.low))
    values = np.select([is_absent, is_at_end], [np.nan, nearest], mean)
    unseen = np.setdiff1d(np.flatnonzero(is_absent | is_at_end | is_constant), state.get(ESTIMATED, ()))
    return {int(column): float(values[column]) for column in unseen}
