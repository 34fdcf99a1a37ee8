"""Boosting under differential privacy: one round a tree, with its splits chosen before its leaves are summed.

Choosing each split from its own node's histogram would spend most of the budget on choices that noise then makes at
random. Here a round sums the leaves of the present tree and, for a smaller share, one coarse histogram of slopes over
all patients. The columns where that histogram leans most become the next tree's splits, one for each level. In a small
study noise makes those choices nearly random, which is known to boost well (Maddock et al., 2022); in a large one they
are nearly greedy.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy
from numpy.typing import NDArray

from careveil.arrays import Floats
from careveil.federation.layout import ColumnLayout, layout_of
from careveil.federation.stages import Part, Rows, State, SumStage, Total
from careveil.learners.stages.scaling import Scaling
from careveil.learners.trees.boosting import Boosting
from careveil.learners.trees.cells import Cells, Histograms, shape_of
from careveil.learners.trees.ensemble import BoostedTrees
from careveil.privacy.clipping import Binned, RowTerms

LEARNING_RATE = 0.3
_QUANTILES = 1.2 * scipy.special.ndtri(np.arange(1, 8) / 8)
"""The cut points, in deviations from a column's mean."""
_DAMPING = 0.6
"""Leaves are shrunk in proportion to the noise that all trees together would add to a score."""
_PATIENCE = 0.8
"""How much of the earlier trees' evidence is kept, in judging whether anything is left to learn."""
_LEAST_SIGNAL = 0.25
_MEMORY = 0.6
"""How much of the earlier histograms is kept. Slopes change slowly, so this mostly averages out noise."""
_REPEAT = 0.7
"""The histogram is one tree out of date, so the columns of that tree count for this much."""


def private_stage(boosting: Boosting, share: float) -> SumStage:
    growing = _PrivateGrowth(boosting)
    return SumStage(
        name="training",
        rounds=boosting.study.learner.trees.count,
        share=share,
        begin=growing.begin,
        parts=growing.parts,
        contribute=growing.contribute,
        update=growing.update,
    )


@dataclass(frozen=True)
class _PrivateGrowth:
    boosting: Boosting

    @cached_property
    def layout(self) -> ColumnLayout:
        return layout_of(self.boosting.study)

    def begin(self, state: State) -> State:
        state = self.boosting.first_state(state) | {"cuts": self._cuts(state)}
        # Nothing is known yet, so the first tree is random. The seed is public and adds no privacy.
        leanings = np.random.default_rng(0).normal(0, 1e-6, (self.layout.width, *shape_of(state["cuts"])))
        return self._choose_splits(state | {"_leanings": leanings})

    def parts(self, state: State) -> dict[str, Part]:
        """Where noise matters most, the worst-fitted patients are clipped too, which trades a little bias for it."""
        study, scaling = self.boosting.study, Scaling.of(self.boosting.study, state)
        scarce = 1 / (1 + scaling.patients * (study.privacy.epsilon or 0) / 15_000)
        bounds = []
        for target, span in zip(study.targets.values(), self.layout.spans, strict=True):
            if target.kind == "binary":
                rarer = 0.5 - abs(float(scaling.target_means[span][0]) - 0.5)
                bounds.append((1 - 0.85 * scarce * rarer, 0.25))
            else:
                bounds.append((4 - 3 * scarce, 1.0) if target.range else (math.sqrt(2) - 0.45 * scarce, math.sqrt(0.5)))
        slope, curvature = np.linalg.norm(bounds, axis=0)
        leaves, (columns, bins) = state["tree_leaves"].shape[1:], shape_of(state["cuts"])
        return {
            "slopes": Part(leaves, slope, 0.65),
            "curvatures": Part(leaves, curvature, 0.15),
            "leanings": Part((self.layout.width, columns, bins), slope * math.sqrt(columns), 0.2),
        }

    def contribute(self, state: State, rows: Rows) -> dict[str, RowTerms]:
        ensemble, width = BoostedTrees.of(state), self.layout.width
        slopes, curvatures = self.boosting.derivatives(state, rows).T * rows.weights[:, None]
        leaves = [ensemble.nodes(rows, int(state["tree"]), score, ensemble.depth) for score in range(width)]
        cells, size = np.stack(leaves, axis=1) + np.arange(width) * 2**ensemble.depth, width * 2**ensemble.depth
        return {
            "slopes": Binned(cells, slopes, size),
            "curvatures": Binned(cells, curvatures, size),
            "leanings": Histograms(Cells.of(rows, state["cuts"]), [(own[:, None], None) for own in slopes.T]),
        }

    def update(self, state: State, totals: Mapping[str, Total]) -> State:
        ensemble, tree = BoostedTrees.of(state), int(state["tree"])
        slopes, curvatures = totals["slopes"], totals["curvatures"]
        rate = self.boosting.study.learner.trees.learning_rate or LEARNING_RATE
        damping = self.boosting.penalty + _DAMPING * rate * math.sqrt(len(ensemble.leaves)) * slopes.noise
        curvature = np.maximum(curvatures.value, 0)
        # Where slopes have lately been no larger than noise and chance make them, little is left to learn.
        excess = (np.square(slopes.value) / (slopes.noise**2 + curvature)).mean(axis=1, keepdims=True)
        excess += _PATIENCE * (state.get("_excess", 1.0) - excess)
        signal = np.maximum(1 - 1 / np.maximum(excess, 1), _LEAST_SIGNAL)
        ensemble.leaves[tree] -= rate * signal * slopes.value / (curvature + damping)
        leanings = _MEMORY * state["_leanings"] + totals["leanings"].value
        state = state | ensemble.state() | {"tree": np.array(tree + 1), "_leanings": leanings, "_excess": excess}
        return self._choose_splits(state) if tree + 1 < len(ensemble.leaves) else state

    def _cuts(self, state: State) -> Floats:
        """Columns x cuts, from the noised means and variances. Those outside a column's range are infinite."""
        low, high, columns = self.layout.low[:, None], self.layout.high[:, None], len(self.layout.low)
        cuts = state["mean"][:columns, None] + np.sqrt(state["variance"][:columns, None]) * _QUANTILES
        cuts[self.layout.indicator] = np.append(0.5, np.full(len(_QUANTILES) - 1, np.inf))
        cuts[np.flatnonzero(state.get("constant", ()))] = np.inf
        return np.sort(np.where((low <= cuts) & (cuts < high), cuts, np.inf), axis=1)

    def _choose_splits(self, state: State) -> State:
        """The next tree's splits, unless it was carried over from the current model with its own."""
        ensemble, tree, cuts = BoostedTrees.of(state), int(state["tree"]), state["cuts"]
        often_missing = state["missing"][: len(cuts)] > 0
        for score, leanings in enumerate(_leanings(state["_leanings"], cuts, often_missing)):
            if ensemble.leaves[tree, score].any():
                continue
            best = leanings.max(axis=(1, 2))
            best[ensemble.column[tree - 1, score]] *= _REPEAT if tree else 1
            for level, column in enumerate(np.argsort(-best)[: min(ensemble.depth, int((best >= 0).sum()))]):
                cut, missing_left = divmod(int(leanings[column].argmax()), 2)
                at, threshold = (tree, score, slice(2**level - 1, 2 ** (level + 1) - 1)), cuts[column, cut]
                ensemble.column[at], ensemble.threshold[at] = column, threshold
                ensemble.missing_left[at] = (
                    missing_left if often_missing[column] else state["mean"][column] <= threshold
                )
        return state | ensemble.state()


def _leanings(histograms: Floats, cuts: Floats, often_missing: NDArray[np.bool_]) -> Floats:
    """Scores x columns x cuts x (missing right, missing left): how far the slopes left of a cut are from their even
    share, in units of the noise on that difference. It is -1 where there is no cut."""
    known_bins = np.isfinite(cuts).sum(axis=1) + 1
    known = histograms[..., :-1] * (np.arange(cuts.shape[1] + 1) < known_bins[:, None])
    missing, missing_left = (histograms[..., -1] * often_missing)[..., None, None], np.arange(2)
    left = known.cumsum(axis=2)[..., :-1, None] + missing * missing_left
    whole = known.sum(axis=2)[..., None, None] + missing
    bins = (known_bins + often_missing)[:, None, None]
    share = (np.arange(1, cuts.shape[1] + 1)[:, None] + often_missing[:, None, None] * missing_left) / bins
    spread = np.sqrt(np.maximum(share * (1 - share) * bins, 1e-9))
    return np.where(np.isfinite(cuts)[..., None], np.abs(left - share * whole) / spread, -1)
