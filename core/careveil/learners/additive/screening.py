"""Fitting an additive model: clipped gradient descent that spends its budget on the terms that have shown signal.

Before clipping, each term is multiplied by a public scale, so noise falls least on the weights that matter. Between
epochs, empirical Bayes on the noised gradients so far sets those scales and each weight's shrinkage. That costs no
budget. Curves and pairs are tried only if the cohort can afford them.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import scipy

from careveil.federation.stages import Part, Rows, State, SumStage, Total
from careveil.learners.additive.basis import AdditiveBasis
from careveil.learners.stages.moments import roster_changed
from careveil.learners.stages.objective import Objective
from careveil.learners.stages.scaling import Scaling
from careveil.learners.stages.unseen import unseen_values
from careveil.privacy.accounting import gaussian_noise
from careveil.privacy.clipping import DenseTerms, Outer, RowTerms

_ROUNDS = 96
_EPOCHS = 8
_PAIRING_EPOCH = 2
_PAIRED_FEATURES = 10
_MOMENTUM = 0.8
_INTERCEPT = 0.05
"""The intercept's part of a row's squared length."""
_LEAST_NOISE = 0.01
"""Steps are planned as if there were this much, also without differential privacy."""
_SIZES = 4.0 ** np.arange(-2, 4)
_SIZE_SHARES = scipy.special.softmax(-np.log(_SIZES) / 2 - np.log(_SIZES) ** 2 / (2 * 2.2**2))
"""A weight's prior is a mixture of normals, with `_SIZES` times the usual variance. Most are small and a few large."""
_PER_WEIGHT = ("_last_step", "_evidence", "_precision", "_weighted", "_weighting")


def screening_stage(objective: Objective, share: float) -> SumStage:
    fit = _Screening(objective, share)
    return SumStage(
        name="training",
        rounds=fit.rounds,
        share=share,
        begin=fit.begin,
        parts=fit.parts,
        contribute=fit.contribute,
        update=fit.update,
        end=fit.end,
    )


@dataclass(frozen=True)
class _Screening:
    """`state["weights"]` is scores x (terms + 1). The other arrays are for scores multiplied by their `units`, in which
    no loss is stiffer than that of an even yes or no."""

    objective: Objective
    share: float

    @property
    def rounds(self) -> int:
        return self.objective.study.learner.rounds or _ROUNDS

    @cached_property
    def targets(self) -> float:
        """The length of a patient's slopes for all targets, over that for one yes or no."""
        return math.sqrt(sum(min(span.stop - span.start, 2) for span in self.objective.spans))

    def begin(self, state: State) -> State:
        study, state = self.objective.study, self.objective.first_state(state)
        scaling, privacy, unseen = Scaling.of(study, state), study.privacy, unseen_values(study, state)
        stiffness = self.objective.stiffness(scaling)[:, None]
        units = np.maximum(2 * np.sqrt(stiffness), 1)
        noise = 1.2 * gaussian_noise(privacy.epsilon, privacy.delta) / math.sqrt(self.share) if privacy.epsilon else 0
        noise = max(noise * self.targets, _LEAST_NOISE)

        seen = np.setdiff1d(np.arange(scaling.columns), list(unseen)[: scaling.columns - 1])
        state |= {"seen": seen, "curved": np.array(False), "pairs": np.zeros((0, 2), np.int64)}
        lines = AdditiveBasis.of(study, state).variances(state["missing"]).sum()
        events = 4 * scaling.patients * float((stiffness / units**2).mean())
        state["curved"] = np.array(events > 3 * max(noise, 1) * lines)
        bends = (basis := AdditiveBasis.of(study, state)).bends
        prior = np.where(bends, 0.025 / np.maximum(bends, 1) ** 1.5, 1) / lines
        zeros = np.zeros((len(units), len(bends) + 1))
        weights = np.column_stack([zeros[:, 1:], self.objective.constants(scaling)])
        state |= dict.fromkeys(_PER_WEIGHT, zeros) | {
            "weights": weights,
            "units": units,
            "_rarer": 0.5 - np.sqrt(np.maximum(0.25 - stiffness / units**2, 0)),
            "_noise": np.array(noise),
            "_variances": basis.variances(state["missing"]),
            "_prior": prior,
            "_sizes": prior + zeros[:, 1:],
            "_active": np.array(lines),
            "_rounds": np.array(0),
        }
        return self._planned(state)

    def parts(self, state: State) -> dict[str, Part]:
        gradient = Part(state["weights"].shape, float(state["clip"]) * self.targets, 0.995)
        return {"gradient": gradient, "patients": Part((1,), 1.0, 0.005)}

    def contribute(self, state: State, rows: Rows) -> dict[str, RowTerms]:
        basis = AdditiveBasis.of(self.objective.study, state)
        design = basis.design(rows)
        scores = design @ state["weights"].T
        slopes = np.zeros_like(scores)
        for head in self.objective.heads(state, rows, basis.scaling, scores):
            slopes[head.known, head.span] = head.loss.slope(*head.arguments)
        scaled = rows.keep("scaled terms", state["scales"].tobytes(), lambda: design * state["scales"])
        return {
            "gradient": Outer(slopes / state["units"].T, scaled, rows.weights),
            "patients": DenseTerms(rows.weights[:, None]),
        }

    def update(self, state: State, totals: Mapping[str, Total]) -> State:
        if roster_changed(state, totals["patients"]):
            counted = totals["patients"]
            state = state | {"patients": counted.value[0], "patients_noise": np.array(counted.noise)}
        patients, done, scales = max(float(state["patients"]), 1), int(state["_rounds"]) + 1, state["scales"]
        noise = max(totals["gradient"].noise / float(state["clip"]) / math.sqrt(self.rounds), _LEAST_NOISE)
        weights, gradient = state["weights"] * state["units"], totals["gradient"].value / scales / patients
        curvatures = state["_curvature"] * np.append(state["_variances"], 1)
        precision = (curvatures * patients * scales / (noise * state["clip"])) ** 2 / self.rounds

        doubt = 1 / (state["_precision"] + precision * (self.rounds - done + 1)) + 1 / (curvatures * patients)
        penalties = 0.6 * curvatures * doubt / np.pad(state["_sizes"], ((0, 0), (0, 1)), constant_values=np.inf)
        rates = state["_rate"] * scales**2
        moved = (weights + _MOMENTUM * state["_last_step"] - rates * gradient) / (1 + rates * penalties)
        # Noise is averaged away over all rounds. Where there is little, the later ones are simply better.
        weighting = precision * (done / self.rounds) ** (2 * (state["_pace"] - 1))
        state = state | {
            "weights": moved / state["units"],
            "_last_step": moved - weights,
            "_evidence": state["_evidence"] + weighting * (weights - gradient / curvatures),
            "_precision": state["_precision"] + precision,
            "_weighted": state["_weighted"] + weighting * moved,
            "_weighting": state["_weighting"] + weighting,
            "_noise": np.array(noise),
            "_rounds": np.array(done),
        }
        epoch, before = (count * _EPOCHS // self.rounds for count in (done, done - 1))
        if epoch in (before, _EPOCHS):
            return state
        state = self._reweighed(state)
        return self._planned(self._paired(state) if before < _PAIRING_EPOCH <= epoch and state["curved"] else state)

    def end(self, state: State) -> State:
        weighting, weights = state["_weighting"] * state["units"], state["weights"].copy()
        np.divide(state["_weighted"], weighting, out=weights, where=weighting > 0)
        stiffness = self.objective.stiffness(Scaling.of(self.objective.study, state))
        return {name: array for name, array in state.items() if name not in _PER_WEIGHT} | {
            "weights": weights,
            "score_spread": np.sqrt(weights[:, :-1] ** 2 @ state["_variances"]),
            "gradient_size": np.array(0.8 * math.sqrt(stiffness.sum() * weights.shape[1])),
        }

    def _planned(self, state: State) -> State:
        """An epoch's clipping bound, scales and step. A term counts as far as its weight stands out from its error."""
        patients, noise, active = max(float(state["patients"]), 1), float(state["_noise"]), float(state["_active"])
        variances, rarer = state["_variances"], state["_rarer"]
        for _ in range(3):
            ampleness = 0.08 * math.sqrt(patients / (noise * active))
            clip = float(np.clip(ampleness, 0.3, 1.2))
            curvature = 0.7 * rarer * np.minimum(1 - rarer, clip)
            error = active * (noise * clip / (patients * curvature)) ** 2 + 1 / (curvature * patients)
            signal = state["_sizes"] * variances
            counts = ((signal / (signal + error / np.maximum(variances, 0.3))) ** 1.3).mean(axis=0)
            active = max((counts @ variances) ** 2 / (counts**2 @ variances), 3)
        pace = float(np.clip(ampleness, 1, 3))
        squares = np.maximum((1 - _INTERCEPT) * counts / (counts @ variances), 1e-7)
        return state | {
            "clip": np.array(clip),
            "scales": np.sqrt(np.append(squares, _INTERCEPT)),
            "_curvature": curvature,
            "_rate": np.minimum(1.4 * pace * active / (self.rounds * curvature), 5),
            "_pace": np.array(pace),
            "_active": np.array(active),
            "_degrees": np.array(0.7 * counts.sum()),
        }

    def _reweighed(self, state: State) -> State:
        """Each weight's expected square, under a prior that is fitted apart to lines, bends, wiggles and pairs."""
        bends, prior = AdditiveBasis.of(self.objective.study, state).bends, state["_prior"]
        found = (state["_evidence"] / state["_weighting"])[:, :-1, None]
        chance = 0.6 / (state["_curvature"] * state["_variances"] * max(float(state["patients"]), 1))
        error = (1 / state["_precision"][:, :-1] + chance)[:, :, None]
        options = prior[:, None] * _SIZES / (_SIZES @ _SIZE_SHARES)
        fits, kept = -(found**2 / (options + error) + np.log(options + error)) / 2, options / (options + error)
        beliefs = np.zeros_like(fits)
        for kind in np.unique(np.minimum(bends, 2)):
            own, shares = np.minimum(bends, 2) == kind, _SIZE_SHARES
            for _ in range(15):
                beliefs[:, own] = scipy.special.softmax(fits[:, own] + np.log(shares), axis=2)
                shares = beliefs[:, own].sum(axis=(0, 1)) + 20 * _SIZE_SHARES
        expected = (beliefs * ((kept * found) ** 2 + kept * error)).sum(axis=2)
        return state | {"_sizes": expected + np.where(bends, 0.05, 0.5) * prior}

    def _paired(self, state: State) -> State:
        """With the products of the most important features, each stood for by its strongest line or indicator."""
        basis = AdditiveBasis.of(self.objective.study, state)
        strengths, lines = state["_sizes"].mean(axis=0) * state["_variances"], len(basis.seen)
        importance = np.bincount(basis.features, strengths)
        features = np.argsort(-importance)[: min(_PAIRED_FEATURES, np.count_nonzero(importance))]
        best = [int((strengths * (basis.features == feature))[:lines].argmax()) for feature in features]
        if len(best) < 2:
            return state
        pairs = np.array(list(combinations(best, 2)))
        prior = np.sqrt(importance[basis.features[pairs]].prod(axis=1))
        prior *= 0.02 / prior.sum()
        state = state | {name: np.insert(state[name], [-1] * len(pairs), 0, 1) for name in ("weights", *_PER_WEIGHT)}
        state |= {"pairs": pairs, "_prior": np.append(state["_prior"], prior)}
        return state | {
            "_sizes": np.hstack([state["_sizes"], np.tile(prior, (len(state["_sizes"]), 1))]),
            "_variances": AdditiveBasis.of(self.objective.study, state).variances(state["missing"]),
        }
