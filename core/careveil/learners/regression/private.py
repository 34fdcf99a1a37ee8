"""Regression under differential privacy, with intervals that allow for sampling and for noise.

Clipping a patient's score would bias the fit. So, as in Avella-Medina, Bradshaw and Loh (2023), each row has a weight
that depends on its features alone and keeps its score within the bound whatever its outcome. The first rounds find
about where the optimum lies, and coordinates in which the information is the identity, so that noise falls evenly on
correlated terms. The last rounds keep those coordinates, and their sums are averaged into one Newton step. Its variance
is H⁻¹(Q + s²I)H⁻¹, for information H, variance Q of the score between patients, and noise s.

Weights leave a fit unbiased only if its model is right. So the first rounds also measure the cohort's `Tails`, and the
bounds widen to fit them.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property

import numpy as np
import scipy

from careveil.arrays import Floats
from careveil.federation.stages import Part, Rows, State, SumStage, Total
from careveil.learners.regression.baseline import BINS, BaselineHazard, bins_of
from careveil.learners.regression.families import Estimates, Regression, listed
from careveil.learners.regression.tails import OUTLYING, Tails, not_linear, tail_counts
from careveil.learners.stages.unseen import ESTIMATED, unseen_values
from careveil.privacy.accounting import gaussian_noise
from careveil.privacy.clipping import Binned, DenseTerms, Outer, RowTerms

_APPROACH_ROUNDS, _FINAL_ROUNDS = 7, 4
_FINAL_SHARE, _FINAL_PARTS = 0.69, {"score": 0.64, "information": 0.28, "spread": 0.08}
_HAZARD_POWER = 1.5
"""A long row has a high hazard too, so the bound on that grows with this power of the stretch."""
_MAX_BLUR = 0.42
"""The most that noise may move the information, as a share of it, if there are to be intervals."""
_WEAK = 3.5
"""Information that is within so many deviations of its noise could be none."""
_MAX_NOISE = 0.75
"""With more noise than this in its logarithm, a ratio is far from log-normal. An extreme ratio rests on few events,
which could be none, so it is allowed a third as much."""
_UNWIDENED = {"stretch": np.array(1.0), "leeway": np.array(1.0), "_biases": np.array(0.0)}


def private_stages(fits: Sequence["PrivateFit"]) -> tuple[SumStage, ...]:
    def stage(
        name: str,
        rounds: int,
        share: float,
        among: Sequence[PrivateFit],
        parts: Callable[[PrivateFit, State], dict[str, Part]],
        contribute: Callable[[PrivateFit, State, Rows], dict[str, RowTerms]],
        update: Callable[[PrivateFit, State, Mapping[str, Total]], State],
        begin: Callable[[PrivateFit, State], State] = lambda fit, state: {},
    ) -> SumStage:
        return SumStage(
            name=name,
            rounds=rounds * bool(among),
            share=share,
            begin=lambda state: state | {k: v for it in among for k, v in it.marked(begin(it, state)).items()},
            parts=lambda state: {k: v for it in among for k, v in it.marked(parts(it, state)).items()},
            contribute=lambda state, rows: {
                k: v for it in among for k, v in it.marked(contribute(it, state, rows)).items()
            },
            update=lambda state, totals: (
                state | {k: v for it in among for k, v in it.marked(update(it, state, it.own(totals))).items()}
            ),
        )

    kind, timed = PrivateFit, [fit for fit in fits if fit.family == "cox"]
    approach = fits[0].approach_rounds
    return (
        stage("event times", 2, 0.02, timed, kind.time_parts, kind.time_terms, _averaged),
        stage("training", approach, 0.24, fits, kind.approach_parts, kind.row_terms, kind.approach, kind.begin),
        stage("intervals", _FINAL_ROUNDS, _FINAL_SHARE, fits, kind.final_parts, kind.row_terms, kind.refine),
    )


def _averaged(fit: "PrivateFit", state: State, totals: Mapping[str, Total]) -> State:
    """Each total's mean over the rounds of its stage, and the noise in that mean."""
    own, found = fit.own(state), {}
    for name, total in totals.items():
        rounds = int(own.get(f"_{name}_rounds", 0)) + 1
        found[f"_{name}_rounds"] = np.array(rounds)
        found[f"_{name}"] = (own.get(f"_{name}", 0) * (rounds - 1) + total.value) / rounds
        found[f"_{name}_noise"] = np.array(
            math.hypot(own.get(f"_{name}_noise", 0) * (rounds - 1), total.noise) / rounds
        )
    return found


def _measured(own: State, name: str) -> Total:
    """What `_averaged` has kept, or that nothing is known."""
    return Total(own.get(f"_{name}", np.zeros(1)), float(own.get(f"_{name}_noise", 1e9)))


@dataclass(frozen=True)
class _RowFit:
    """A row's part in a round, before its weight, in the coordinates where the information is the identity."""

    residual: Floats
    score: Floats
    design: Floats
    curvature: Floats
    """The row's information is this times the outer product of `design`."""
    length: Floats
    """The length of the design, as far as it is known before the outcome is."""
    most_residual: Floats | float
    most_curvature: Floats | float


@dataclass(frozen=True)
class PrivateFit(Regression):
    """The weights of `cox` end with those of its baseline hazard, whose level is the intercept."""

    @cached_property
    def has_dispersion(self) -> bool:
        return self.family in ("linear", "poisson")

    @cached_property
    def budget_noise(self) -> float:
        """The noise on a sum that had all of this target's budget, over its bound."""
        privacy, targets = self.terms.study.privacy, len(self.terms.study.targets)
        assert privacy.epsilon is not None
        return gaussian_noise(privacy.epsilon, privacy.delta) * math.sqrt(targets)

    @cached_property
    def approach_rounds(self) -> int:
        """The study's `rounds` are these and the final ones together."""
        rounds = self.terms.study.learner.rounds
        return max(rounds - _FINAL_ROUNDS, 2) if rounds else _APPROACH_ROUNDS

    @cached_property
    def testing_rounds(self) -> range:
        """They test the fit in the tails, which earlier ones count. Later ones let it settle within its new bounds."""
        end = min(self.approach_rounds, 4)
        return range(end // 2, end)

    def time_parts(self, state: State) -> dict[str, Part]:
        return {"times": Part((2, BINS), 1.0)}

    def time_terms(self, state: State, rows: Rows) -> dict[str, RowTerms]:
        cells = self.outcomes(state, rows).astype(np.int64) * BINS + bins_of(np.nan_to_num(rows.time[:, self.number]))
        weights = rows.weights * self.terms.complete(state, rows, self.number)
        return {"times": Binned(cells[:, None], weights[:, None], 2 * BINS)}

    def begin(self, state: State) -> State:
        size, patients = len(self.terms), float(state["patients"])
        ample = patients / (1.5 * self.budget_noise**2)
        trial = np.append(self.constant(state), np.zeros(size - 1))
        information, found = np.eye(size) * self.moments(trial[:1])[1], {}
        if self.family == "cox":
            own, knots = self.own(state), int(np.clip(ample**0.25 - 0.5, 3, 7))
            baseline, block = BaselineHazard.guessed(own["_times"], float(own["_times_noise"]), knots)
            timed = [0, *range(size, size + knots - 1)]
            trial, information = np.zeros(size + knots - 1), np.eye(size + knots - 1) * block[0, 0] / patients
            trial[timed], information[np.ix_(timed, timed)] = baseline.weights, block / patients
            found = {"knots": baseline.knots, "events": np.array(min(block[0, 0] / patients, 1))}
        # With more patients to each unit of noise the bounds widen, and the fit tends to that of maximum likelihood.
        found |= {"room": np.clip((ample / len(trial)) ** 0.25, 2, 12), "dispersion": np.array(1.0)}
        found |= {"trial": trial, "_start": trial, "_doubt": np.array(0.1**2), "tail_counts": np.zeros(size)}
        found |= _coordinates(information)
        return found | self._widened(state, found)

    def approach_parts(self, state: State) -> dict[str, Part]:
        shares = {"score": 0.35, "information": 0.65, "excess": 0.15 * self.has_dispersion}
        if state["round"] < self.testing_rounds[0]:
            shares["outlying"] = 0.3 * self.terms.graded(state).any()
            shares["complete"] = 0.2 * bool(self.terms.lacking(state))
        if state["round"] in self.testing_rounds:
            shares |= {"misfit": 0.8 * self.own(state)["tail_counts"].any(), "skew": 0.25 * (self.family == "linear")}
        return self._parts(state, shares)

    def final_parts(self, state: State) -> dict[str, Part]:
        return self._parts(state, _FINAL_PARTS | {"excess": 0.06 * self.has_dispersion})

    def _parts(self, state: State, shares: Mapping[str, float]) -> dict[str, Part]:
        own = self.own(state)
        size, (score, information) = len(own["trial"]), self._bounds(own)
        parts = {"score": ((size,), score), "information": ((size, size), information)}
        parts |= {"spread": ((size, size), score**2), "excess": ((1,), (score / float(own["stretch"])) ** 2)}
        parts |= dict.fromkeys(("outlying", "misfit"), ((len(self.terms),), 1.0))
        parts |= dict.fromkeys(("skew", "complete"), ((1,), 1.0))
        return {name: Part(*parts[name], share) for name, share in shares.items() if share}

    def _bounds(self, own: State) -> tuple[float, float]:
        """On a patient's score and information. They leave a usual row its full weight."""
        level, size = float(own["level"]), (_usual_length(own) * float(own["stretch"])) ** 2
        if self.family == "logistic":
            lopsided = max(1 - 4 * level, 0)
            residual, curvature = 0.55 * (1 + math.sqrt(max(lopsided, 0.1))), 1.3 + 0.8 * lopsided
        elif self.family == "cox":
            residual, curvature = self._most_hazard(own), 1.8
        elif self.family == "poisson":
            residual, curvature = 1.15 * float(self._most_residual(own, np.array(level))), 2.2
            size *= float(np.clip(own["dispersion"] / 2, 1, 2))
        else:
            residual, curvature = float(self._most_residual(own, np.array(level))), 1
        return residual * math.sqrt(size / level), curvature * size

    def _most_residual(self, own: State, variances: Floats) -> Floats:
        reach = own["room"] * own["leeway"] * np.sqrt(own["dispersion"] * variances)
        if self.family == "linear":
            return np.asarray(reach)
        # The tail of overdispersed counts, as of negative binomial ones, falls off over a length of their dispersion.
        return np.asarray(0.7 * reach + 0.35 + 2.5 * np.maximum(own["dispersion"] - 1.5, 0))

    def _most_hazard(self, own: State) -> float:
        return float((1.0 + 0.35 * own["events"] * own["room"]) * own["stretch"] ** _HAZARD_POWER)

    def _baseline(self, own: State, weights: Floats) -> BaselineHazard:
        return BaselineHazard(own["knots"], np.append(weights[0], weights[len(self.terms) :]))

    def row_terms(self, state: State, rows: Rows) -> dict[str, RowTerms]:
        own, design, y = self.own(state), self.terms.design(state, rows), self.outcomes(state, rows)
        if self.family == "cox":
            fit = self._timed_rows(own, design, y, np.nan_to_num(rows.time[:, self.number]))
        else:
            fit = self._rows(own, design, y)
        score, information = self._bounds(own)
        # Few rows of `cox` have the curvature that they could have, so there the information's bound is let slip.
        information *= float(own["stretch"]) if self.family == "cox" else 1
        excess = np.maximum(fit.length * fit.most_residual / score, fit.length**2 * fit.most_curvature / information)
        counted = (complete := self.terms.complete(state, rows, self.number)) * rows.weights
        shares, expected = counted / np.maximum(excess, 1), own["dispersion"] * fit.curvature * fit.length**2
        # The dispersion needs no long rows, so it is measured within the bounds as they were before any stretch.
        dispersed = (
            (np.square(fit.score).sum(axis=1) - expected) * counted / np.maximum(excess * own["stretch"], 1) ** 2
        )
        scores = fit.score * shares[:, None]
        by_patient = scores if rows.patients.one_row_each else np.add.reduceat(scores, rows.patients.starts)
        whole = by_patient[rows.patients.of_row]
        sides = np.sign(design) * (np.abs(design) > OUTLYING) * self.terms.graded(state) * counted[:, None]
        relative = (fit.residual / fit.most_residual)[:, None]
        return {
            "score": DenseTerms(scores),
            "information": Outer(fit.design, fit.design, shares * fit.curvature),
            "spread": Outer(whole, whole, rows.weights),
            "excess": DenseTerms(dispersed[:, None]),
            "outlying": DenseTerms(np.abs(sides)),
            "misfit": DenseTerms(sides * np.clip(relative * (2 if self.family == "linear" else 1), -1, 1)),
            "skew": DenseTerms(np.sign(relative) * (np.abs(relative) > 0.8) * counted[:, None]),
            "complete": DenseTerms(complete[:, None].astype(float)),  # Clipping counts each patient once.
        }

    def _rows(self, own: State, design: Floats, y: Floats) -> _RowFit:
        means, variances = self.moments(design @ own["trial"])
        design = design @ own["whitening"]
        most = np.maximum(means, 1 - means) if self.family == "logistic" else self._most_residual(own, variances)
        residuals, curvature = np.clip(y - means, -most, most), variances
        if self.family == "linear":
            curvature = curvature * (np.abs(y - means) < most)
        elif self.family == "poisson":
            # Less what clipping takes from a Poisson count on average (Cantoni and Ronchetti, 2001).
            (low, low_slope), (high, high_slope) = (_beyond(means, np.maximum(means + it, 0)) for it in (-most, most))
            residuals = residuals - (np.maximum(means - most, 0) + low - high - means)
            curvature = curvature * (low_slope - high_slope)
        lengths = np.linalg.norm(design, axis=1)
        return _RowFit(residuals, design * residuals[:, None], design, curvature, lengths, most, variances)

    def _timed_rows(self, own: State, design: Floats, seen: Floats, days: Floats) -> _RowFit:
        """Follow-up ends where a row's cumulative hazard reaches the bound. That is censoring, so it biases nothing."""
        baseline, most, whitening = self._baseline(own, own["trial"]), self._most_hazard(own), own["whitening"]
        size, days = len(self.terms), np.maximum(days, 0.5)
        risks = np.exp(np.clip(design[:, 1:] @ own["trial"][1:size], -30, 30))
        last = baseline.reaching(most / risks)
        seen, days = seen * (days <= last), np.minimum(days, last)
        expected = baseline.cumulative(days) * risks[:, None]
        hazards, fixed = expected[:, 0], design @ whitening[:size]
        moving = (baseline.at(days) * seen[:, None] - expected)[:, 1:] @ whitening[size:]
        # Events and hazards have the same expected information. Their blend varies least, so least of it is clipped.
        blend = min(1.2 * float(own["events"]), 0.85)
        curvature = blend * seen + (1 - blend) * hazards
        # One moment of each row's follow-up, as good as drawn from that blend, stands for all of it.
        lots = np.modf(1e5 * np.abs(np.sin(design.sum(axis=1) + days)))[0]
        drawn = np.minimum(baseline.reaching(lots * curvature / (1 - blend) / risks), days)
        moment = fixed + baseline.at(drawn)[:, 1:] @ whitening[size:]
        knots = len(baseline.knots)
        length = np.sqrt(np.square(fixed + whitening[size:].sum(axis=0) / knots).sum(axis=1) + knots / own["level"] / 2)
        usual = np.minimum(own["events"] * risks, 1)
        residuals = seen - hazards
        return _RowFit(residuals, fixed * residuals[:, None] + moving, moment, curvature, length, most, usual)

    def approach(self, state: State, totals: Mapping[str, Total]) -> State:
        """A Newton step, with the information filtered over the rounds and a ridge that grows with the noise."""
        own, patients = self.own(state), float(state["patients"])
        measured, size = _symmetric(totals["information"].value) / patients, len(own["trial"])
        level, error = max(np.trace(measured) / size, 0.3), (totals["information"].noise / patients) ** 2 / 2
        if state["round"] > self.testing_rounds[-1]:
            # The level has settled at 1 by now, and wider bounds bring more noise to its measure.
            level = 1 + (level - 1) / (1 + 2 * error / size / 0.1**2)
        surprise = measured - level * np.eye(size)
        doubt = max(float(own["_doubt"]) + 0.02**2, float(np.square(surprise).mean()) - 1.2 * error)
        gain = doubt / (doubt + error)
        values, vectors = np.linalg.eigh(level * np.eye(size) + gain * surprise)
        values = np.maximum(values, level * min(0.05 + math.sqrt(gain * error * size), 0.5))
        back = np.linalg.inv(own["whitening"])
        ridge = (totals["score"].noise / patients) ** 2 * size / 4
        score = totals["score"].value / patients - ridge * back @ (own["trial"] - own["_start"])
        step = self._damped(state, own["whitening"] @ vectors @ (score @ vectors / (values + ridge)))
        found = {"trial": own["trial"] + step, "_doubt": np.array(gain * error)}
        if self.has_dispersion:
            change = totals["excess"].value[0] / patients / (level * size * own["dispersion"])
            noise = totals["excess"].noise / patients / (level * size * own["dispersion"])
            ratio = np.clip(1 + change / (1 + (noise / 0.3) ** 2), min(0.05 + 2 * noise, 0.7), 4)
            found["dispersion"] = np.maximum(own["dispersion"] * ratio, 1 if self.family == "poisson" else 1e-8)
        found |= _coordinates(back @ (vectors * values) @ vectors.T @ back)
        tails = {name: totals[name] for name in ("outlying", "misfit", "skew", "complete") if name in totals}
        found |= _averaged(self, state, tails)
        counts = tail_counts(_measured(own | found, "outlying"), self.terms.lopsided(state), patients)
        found["tail_counts"] = counts * self.terms.graded(state)
        return found | self._widened(state, own | found) if state["round"] >= self.testing_rounds[-1] else found

    def _widened(self, state: State, own: State) -> State:
        size, patients, (score, information) = len(self.terms), float(state["patients"]), self._bounds(own | _UNWIDENED)
        noise = {name: self.budget_noise / math.sqrt(_FINAL_SHARE * share) for name, share in _FINAL_PARTS.items()}
        usual, precision = _usual_length(own), math.sqrt(patients / own["dispersion"])
        # Poisson's information moves with the fit as the bounds widen, so it must be measured more sharply.
        information *= 1.35 if self.family == "poisson" else 1
        tails = Tails(
            patients=patients,
            counts=own["tail_counts"],
            misfit=_measured(own, "misfit"),
            effects=np.linalg.solve(own["whitening"], own["trial"])[:size] * precision,
            longest=np.sqrt(self.terms.extremes(state) ** 2 + size) / usual * (1 + (self.family in ("cox", "poisson"))),
            rarest=math.sqrt(1.3 / self.terms.rarest(state)) / usual,
            skew=_measured(own, "skew"),
            room=float(own["room"]),
            noise=noise["score"] * score * precision / patients,
            noise_power=1 + _HAZARD_POWER * (self.family == "cox"),
            blur=noise["information"] * information * math.sqrt(len(own["trial"])) / patients,
        )
        return dict(zip(_UNWIDENED, map(np.array, astuple(tails.widening())), strict=True))

    def refine(self, state: State, totals: Mapping[str, Total]) -> State:
        """Newton's step from the mean of the points tried so far, by the mean of their sums."""
        own = self.own(state)
        found = _averaged(self, state, {**totals, "tried": Total(own["trial"], 0.0)})
        values, vectors, blur = _spectrum(found)
        patients, back = float(state["patients"]), np.linalg.inv(own["whitening"])
        # Where the information could be none, a step would be noise alone, so the fit is drawn back to its start.
        weak = (values < _WEAK * blur) * max(_WEAK * blur, 0.5 * patients)
        score = found["_score"] @ vectors - weak * (back @ (found["_tried"] - own["_start"]) @ vectors) / 2
        step = self._damped(state, own["whitening"] @ vectors @ (score / np.maximum(values, weak)))
        return found | {"trial": found["_tried"] + step, "_last_score": totals["score"].value}

    def _damped(self, state: State, step: Floats) -> Floats:
        reaches = self.terms.reaches(state)
        return self.damped(step, np.append(reaches, np.ones(len(step) - len(reaches))))

    def estimates(self, state: State) -> Estimates:
        own, size, names = self.own(state), len(self.terms), np.array(self.terms.names)
        units, (values, vectors, blur) = self.terms.in_units(state), _spectrum(own)
        shown, floored = np.arange(size) >= (self.family == "cox"), np.maximum(values, _WEAK * blur)
        # How each coefficient moves with the score along each axis of the information.
        slopes = units @ own["whitening"][:size] @ vectors / floored
        errors = self._errors(own, slopes, floored, vectors, blur)
        # A bias in one coefficient moves those that are correlated with it.
        covariance = (own["whitening"][:size] @ vectors / floored) @ (own["whitening"][:size] @ vectors).T
        biases = covariance / covariance.diagonal() * own["_biases"] * own["trial"][:size]
        errors = np.hypot(errors, np.linalg.norm(units @ biases, axis=1))
        moved, lengths = np.abs(slopes @ (own["_last_score"] @ vectors)), np.linalg.norm(slopes, axis=1)
        shares = np.square(slopes) * floored
        weak = shown & (shares[:, values < floored].sum(axis=1) > 0.3 * shares.sum(axis=1))
        rough = shown & (moved > 5 * own["_score_noise"] * np.sqrt(own["_score_rounds"]) * lengths + errors)
        if self.family != "linear":
            reaches, own_slopes = self.terms.reaches(state), own["whitening"][:size] @ vectors / floored
            noise = own["_score_noise"] * np.linalg.norm(own_slopes, axis=1) * reaches
            tried, ratios = (np.abs(own[name][:size]) * reaches for name in ("_tried", "trial"))
            bent = noise * np.clip(ratios, 1, 3) > _MAX_NOISE
            # Under separation each of Newton's steps adds about 1 to the logarithm of a ratio, however far it has gone.
            drifting = (ratios > 2.5) & (ratios - tried > 0.35)
            rough[1:] |= (units != 0)[1:] @ (bent | drifting)
        is_blurred = blur * math.sqrt(len(values)) > _MAX_BLUR * values.mean()
        weak = weak & (not is_blurred)
        if ESTIMATED in state:
            unseen = unseen_values(self.terms.study, state)
            weak[1 : len(self.terms.mains) + 1] |= [term.column in unseen for term in self.terms.mains]
        notes, rough = [], (shown if is_blurred else rough) & ~weak
        if is_blurred:
            notes.append(
                f"The cohort is too small for intervals at this epsilon, so there is none for {listed(names[shown])}, "
                "and the estimates are largely noise. Add patients, use fewer terms, or raise epsilon."
            )
        elif rough.any():
            notes.append(
                f"There is no interval for {listed(names[rough])}: there are too few events for the privacy noise, or "
                "there is separation. Merge categories, or add patients."
            )
        if weak.any():
            notes.append(
                f"There is no estimate for {listed(names[weak])}: as far as the privacy noise lets the sums tell, a "
                "category is empty, terms are collinear, or there is separation. Merge categories, or remove a term."
            )
        if (curved := not_linear(_measured(own, "misfit"), own["tail_counts"]) & ~rough & ~weak).any():
            notes.append(
                f"Patients with extreme values of {listed(names[curved])} depart from a linear effect, which widens "
                "the intervals. Categories would fit them better."
            )
        weights, hazards, details = own["trial"][:size].copy(), np.ones(1), dict[str, object](errors="private")
        if "_complete" in own:
            lacking = self.terms.lacking(state)
            details["patients"] = whole = int(np.clip(own["_complete"][0], 0, state["patients"]))
            notes.append(f"Rows that lack one of {listed(lacking)} are left out. That leaves about {whole:,} patients.")
        if self.family == "cox":
            hazards = self._baseline(own, own["trial"]).cumulative(np.array(self.target.days, dtype=float))[:, 0]
            weights[0], details["stratified"] = 0, False
        return Estimates(
            weights, ~weak, np.where(rough, np.nan, errors), float(scipy.special.ndtri(0.975)), notes, details, hazards
        )

    def _errors(self, own: State, slopes: Floats, values: Floats, vectors: Floats, blur: float) -> Floats:
        """The model bounds Q by H times the dispersion. The measured Q counts as far as it stands out from its noise.

        Each error is then widened as Student's t would widen it, for what the noise leaves unknown of its own size.
        """
        dispersion, unknown = float(own["dispersion"]), 0.0
        if self.has_dispersion:
            noise = float(own["_excess_noise"]) / values.sum()
            least = 1 if self.family == "poisson" else max(noise, 1e-12)
            dispersion = max(dispersion + own["_excess"][0] / values.sum(), least)
            unknown = (noise / dispersion) ** 2
        squares = np.square(slopes).sum(axis=1)
        modelled = dispersion * np.square(slopes) @ values
        surprise = ((slopes @ vectors.T @ own["_spread"] @ vectors) * slopes).sum(axis=1) / modelled - 1
        error = (own["_spread_noise"] * squares / modelled) ** 2
        doubt = max(float(np.average(surprise**2 - (1.5 + np.sqrt(error)) * error, weights=error**-2)), 0.0)
        gain = doubt / (doubt + error)
        sampling = modelled * np.maximum(1 + gain * surprise, np.minimum(np.sqrt(error), 1))
        variance = sampling + own["_score_noise"] ** 2 * squares
        blurred = (2 - sampling / variance) * blur * squares * dispersion / modelled
        freedom = 2 / ((unknown + gain * error) * (modelled / variance) ** 2 + 2 * blurred**2)
        return np.asarray(
            np.sqrt(variance) * scipy.special.stdtrit(np.maximum(freedom, 2), 0.975) / scipy.special.ndtri(0.975)
        )


def _usual_length(own: State) -> float:
    """Of a row's design, up to which it has its full weight in a cohort without long tails."""
    return math.sqrt(len(own["trial"])) * (0.9 + 0.08 * float(own["room"]))


def _coordinates(information: Floats) -> State:
    """For a patient's mean information: what makes it the identity, as far as is safe, and that in the intercept."""
    level = max(float(information[0, 0]), 1e-6)
    values, vectors = np.linalg.eigh(_symmetric(information))
    return {"whitening": vectors / np.sqrt(np.maximum(values, 0.005 * level)) @ vectors.T, "level": np.array(level)}


def _spectrum(own: State) -> tuple[Floats, Floats, float]:
    """The information's eigenvalues and eigenvectors, and the deviation of the noise in one eigenvalue."""
    values, vectors = np.linalg.eigh(_symmetric(own["_information"]))
    return values, vectors, float(own["_information_noise"])


def _symmetric(matrix: Floats) -> Floats:
    return (matrix + matrix.T) / 2


def _beyond(means: Floats, limits: Floats) -> tuple[Floats, Floats]:
    """By how much a Poisson count exceeds each limit on average, and the derivative of that in its mean."""
    whole = np.floor(limits)
    reaching, passing = (
        np.where(whole < 1, 1, scipy.special.pdtrc(np.maximum(whole - 1, 0), means)),
        scipy.special.pdtrc(whole, means),
    )
    return means * reaching - limits * passing, reaching + (limits - whole) * (passing - reaching)
