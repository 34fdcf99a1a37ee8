"""The stage that opens every run: how many patients there are, and each column's mean, spread and share missing.

Under differential privacy it takes a few rounds. The first works from the study's ranges. Each later one measures
around the estimates so far, where patients' vectors are short and less noise is needed, and a Kalman filter weighs
what it finds against them. So a small cohort falls back towards the ranges and not towards noise.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy
from numpy.typing import NDArray

from careveil.arrays import Floats, Ints
from careveil.federation.layout import ColumnLayout, layout_of
from careveil.federation.stages import Part, Rows, State, SumStage, Total
from careveil.learners.stages.unseen import Ties
from careveil.privacy.clipping import DenseTerms, RowTerms
from careveil.study import Study

_USUAL_SPREAD = 0.36
"""A column's standard deviation before anything is measured, as a share of half its range."""
_FALSE_MISSING = 1e-3
"""The chance that noise makes any variable of a complete cohort seem to lack values."""


def describing(study: Study, share: float, *, unbiased: bool = False) -> SumStage:
    """With `unbiased`, no patient inside the study's ranges is ever clipped, which costs more noise."""
    private = study.privacy.epsilon is not None
    ties = Ties(study) if private and not unbiased and not study.genome else None
    moments = _Moments(layout_of(study), private, unbiased, ties)
    return SumStage(
        name="statistics",
        rounds=3 if moments.private else 1,
        share=share,
        begin=moments.begin,
        parts=moments.parts,
        contribute=moments.contribute,
        update=moments.update,
    )


@dataclass(frozen=True)
class _Moments:
    """Over the feature columns and then the targets' columns. A variable is a feature or a target."""

    layout: ColumnLayout
    private: bool
    unbiased: bool
    ties: Ties | None

    @cached_property
    def variable_of(self) -> Ints:
        of_targets = np.repeat(np.arange(len(self.layout.targets)), self.layout.widths) + self.layout.feature_of[-1] + 1
        return np.concatenate([self.layout.feature_of, of_targets])

    @cached_property
    def firsts(self) -> Ints:
        return np.unique(self.variable_of, return_index=True)[1]

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        ranges = np.array([target.range or (0.0, 1.0) for target in self.layout.targets.values()])
        low, high = ranges[self.variable_of[len(self.layout.low) :] - self.layout.feature_of[-1] - 1].T
        return np.concatenate([self.layout.low, low]), np.concatenate([self.layout.high, high])

    @cached_property
    def reach(self) -> Floats:
        low, high = self.bounds
        return np.where(high > low, (high - low) / 2, 1.0)

    @cached_property
    def numeric(self) -> NDArray[np.bool_]:
        return np.concatenate([~self.layout.indicator, self.layout.is_number])

    @cached_property
    def counts_targets(self) -> bool:
        """Clipping understates what is missing, so each target's patients are counted apart, and never clipped.

        A lone target needs no count: a row without it is in no cohort.
        """
        return self.private and len(self.layout.targets) > 1

    @cached_property
    def may_lack(self) -> Ints:
        """The first column of each variable whose missing values are counted."""
        return self.firsts[: -len(self.layout.targets)] if self.private else self.firsts

    def begin(self, state: State) -> State:
        low, high = self.bounds
        siblings = np.bincount(self.variable_of)[self.variable_of]
        mean = np.where(siblings > 1, 1 / siblings, (low + high) / 2)
        return state | {
            "described": np.array(0),
            "patients": np.array(1.0),
            "patients_noise": np.array(0.0),
            "mean": mean,
            "variance": np.where(self.numeric, (_USUAL_SPREAD * self.reach) ** 2, mean * (1 - mean)),
            "missing": np.zeros(len(self.variable_of)),
            "mean_doubt": (0.5 * self.reach) ** 2 / siblings,
            "_variance_doubt": np.ones(len(mean)),
            "_missing": np.zeros(len(self.may_lack)),
            "_missing_precision": np.array(0.0),
            "_known": np.zeros(len(self.layout.targets)),
            "_known_precision": np.array(0.0),
        }

    def parts(self, state: State) -> dict[str, Part]:
        columns, variables, numbers = len(self.variable_of), len(self.may_lack), int(self.numeric.sum())
        first, low, high = state["described"] == 0, *self.bounds
        furthest = np.maximum(high - state["mean"], state["mean"] - low) / self._unit(state)
        # Of one variable's category columns, one is 1 and the rest are 0.
        nearest = np.where(self.numeric, furthest, (state["mean"] - low) / self._unit(state))
        gains = np.maximum.reduceat(np.maximum(furthest**2 - nearest**2, 0), self.firsts)
        mean_clip = max(math.sqrt((nearest**2).sum() + gains.sum()), 1e-9)
        square_clip = float(np.linalg.norm(np.maximum(furthest[self.numeric] ** 2 - 1, 1)))
        missing_clip = math.sqrt(max(variables, 1))
        square_share, missing_share = 0.3, 0.15
        if not self.unbiased:
            # With few patients to each unit of noise, more are clipped, and the budget goes to the means.
            ample = float(state["patients"] / max(state["patients_noise"], 1e-9)) / math.sqrt(columns)
            slack = 1.1 if first else 0.9 + 0.04 * ample
            square_share *= min(max(ample / 6, 0.15), 1)
            missing_share *= 1.3 if first or state["may_be_missing"] else 0.3
            mean_clip = min(mean_clip, slack * math.sqrt(columns) * (1.5 if first else 1))
            square_clip = min(square_clip, slack * math.sqrt(2 * numbers) + 2)
            missing_clip = min(missing_clip, slack * math.sqrt(1 + variables / 20))
        parts = {
            "patients": Part((1,), 1.0, 0.06),
            "mean": Part((columns,), mean_clip, 0.55),
            "missing": Part((variables,), missing_clip, missing_share),
        }
        if self.counts_targets:
            parts["known"] = Part((len(self.layout.targets),), math.sqrt(len(self.layout.targets)), 0.15)
        if numbers and not (first and self.private):
            parts["square"] = Part((numbers,), square_clip, square_share)
        return parts | (self.ties.parts(state) if self.ties else {})

    def contribute(self, state: State, rows: Rows) -> dict[str, RowTerms]:
        values = np.hstack([rows.x, self.layout.spread(rows.y)])
        unknown, weights = np.isnan(values), rows.weights[:, None]
        values -= state["mean"]
        values /= self._unit(state)
        values[unknown] = 0
        return {
            "patients": DenseTerms(weights),
            "mean": DenseTerms(values * weights),
            "missing": DenseTerms((unknown - state["missing"])[:, self.may_lack] * weights),
            "known": DenseTerms(~np.isnan(rows.y) * weights),
            "square": DenseTerms((values[:, self.numeric] ** 2 - ~unknown[:, self.numeric]) * weights),
        } | (self.ties.contribute(state, rows) if self.ties else {})

    def update(self, state: State, totals: Mapping[str, Total]) -> State:
        counted = _counts(state, totals, len(self.layout.targets), state["missing"][self.may_lack])
        missing = counted["missing"][self.variable_of]
        known = np.maximum(counted["patients"] * (1 - missing), 1.0)
        unit = self._unit(state)
        shift = totals["mean"].value / known * unit
        error = (totals["mean"].noise / known * unit) ** 2
        if self.private:
            is_feature = np.arange(len(missing)) < len(self.layout.low)
            precision = np.where(is_feature, counted["_missing_precision"], counted["_known_precision"])
            count_error = counted["patients_noise"] ** 2 + (missing > 0) / precision
            error = error + (shift / known) ** 2 * count_error
        if self.private and not self.unbiased:
            # A shift that was measured from far away is cut short by clipping, so it stays in doubt.
            error = error + (0.15 * shift) ** 2
        gain = _gain(state["mean_doubt"], error)
        mean = np.clip(state["mean"] + gain * shift, *self.bounds)
        variance, doubt = np.where(self.numeric, state["variance"], mean * (1 - mean)), state["_variance_doubt"].copy()
        if "square" in totals:
            at = self.numeric
            found = (1 + totals["square"].value / known[at]) - ((mean - state["mean"]) / unit)[at] ** 2
            weight = _gain(doubt[at], (totals["square"].noise / known[at]) ** 2)
            least = np.minimum(totals["square"].noise / known[at], 0.5)
            ratio = np.maximum(1 + weight * (found - 1), least)
            variance[at] = np.minimum(ratio * unit[at] ** 2, self.reach[at] ** 2)
            doubt[at] = np.minimum(doubt[at] * (1 - weight) / np.maximum(ratio, 1e-9) ** 2, 1)
            if not self.unbiased:
                doubt[at] = np.minimum(doubt[at] + (0.3 * np.log(np.maximum(ratio, 1e-9))) ** 2, 1)
        return (
            state
            | counted
            | (self.ties.update(state, totals, known) if self.ties else {})
            | {
                "described": state["described"] + 1,
                "mean": mean,
                "mean_doubt": state["mean_doubt"] * (1 - gain),
                "variance": variance,
                "_variance_doubt": doubt,
                "missing": missing,
            }
        )

    def _unit(self, state: State) -> Floats:
        least = np.where(self.numeric, 1e-4 * self.reach, 0.35)
        return np.maximum(np.sqrt(state["variance"]), least)


def roster_changed(state: State, patients: Total) -> bool:
    """Whether a new count differs from the known one by more than noise, as when a site has left or come back."""
    return bool(abs(patients.value[0] - state["patients"]) > 4.5 * math.hypot(patients.noise, state["patients_noise"]))


def patients_with_each_target(state: State) -> tuple[Floats, float]:
    """How many training patients have each target, and the deviation of the noise in those counts."""
    precision = float(state["_known_precision"])
    return state["_known"], precision**-0.5 if precision else 0.0


def _counts(state: State, totals: Mapping[str, Total], targets: int, expected: Floats) -> State:
    """The numbers of patients and each variable's share missing, from all rounds so far, weighted by precision.

    What is missing is summed around the shares `expected`, so that gaps which everyone has get nobody clipped.
    """
    patients, missing = totals["patients"], totals["missing"]
    count, noise = float(patients.value[0]), patients.noise
    if noise == 0:
        exact = {"patients": np.array(count), "_known": count - missing.value[-targets:]}
        return exact | {"missing": missing.value / max(count, 1)}
    if state["described"] == 0 or roster_changed(state, patients):
        state = state | {"_missing_precision": np.array(0.0), "_known_precision": np.array(0.0)}
    else:
        weight = float(state["patients_noise"] ** 2 / (state["patients_noise"] ** 2 + noise**2))
        count, noise = float(state["patients"]) * (1 - weight) + count * weight, noise * math.sqrt(weight)
    count = max(count, noise)
    missing = Total(missing.value + expected * count, missing.noise)
    before = state["_missing"] + expected * (count - state["patients"])
    lacking, precision = _pooled(state | {"_missing": before}, "_missing", missing)
    # Clipping cut the earlier counts short, if the new one differs by more than noise.
    lacking = np.where((expected > 0) & (missing.value - before > 2 * missing.noise), missing.value, lacking)
    known, known_precision = _pooled(state, "_known", totals.get("known", patients))
    absent = np.append(lacking, count - known if targets > 1 else 0)
    deviations = np.repeat([precision**-0.5, math.hypot(noise, known_precision**-0.5)], [len(lacking), targets])
    # Most variables lack nothing, so a count that noise alone could give for any one of them is taken as none.
    is_real = absent > -scipy.special.ndtri(_FALSE_MISSING / len(absent)) * deviations
    return {
        "patients": np.array(count),
        "patients_noise": np.array(noise),
        "missing": np.where(is_real, np.minimum(absent / count, 1), 0),
        "may_be_missing": np.array((lacking > 1.5 / math.sqrt(precision)).any()),
        "_missing": lacking,
        "_missing_noise": np.array(missing.noise),
        "_missing_precision": np.array(precision),
        "_known": known,
        "_known_precision": np.array(known_precision),
    }


def _pooled(state: State, name: str, total: Total) -> tuple[Floats, float]:
    precision = float(state[f"{name}_precision"]) + total.noise**-2
    return state[name] + (total.value - state[name]) * total.noise**-2 / precision, precision


def _gain(doubt: Floats, error: Floats) -> Floats:
    """How far to move an estimate of variance `doubt` towards a measurement of variance `error`."""
    return np.where(error > 0, doubt / np.maximum(doubt + error, 1e-300), 1.0)
