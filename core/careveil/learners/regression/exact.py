"""Regression without differential privacy: Newton's method on exact sums, which gives the fit of the pooled rows.

Each round sums all that the errors and the tests need too, so the round that finds the optimum is the last.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray

from careveil.arrays import Floats
from careveil.federation.participant import MAX_ENTRY, SCALE
from careveil.federation.stages import FINISHED, Part, Rows, State, SumStage, Total
from careveil.learners.regression.families import Estimates, Regression, listed
from careveil.learners.regression.partial_likelihood import PartialLikelihood, RiskSets
from careveil.privacy.clipping import DenseTerms, RowTerms

_SETTLED = 3e-8
_DRIFTING = 0.02
"""A last step that moves patients' scores further than this shows an estimate that is on its way to infinity."""
_FEW = 10
_INFLATED = 100
_COARSE, _FINE = 2.0**16, 2.0**22
_BASELINE_STEPS = 24


def exact_stage(fits: Sequence["ExactFit"], rounds: int) -> SumStage:
    def begin(state: State) -> State:
        return state | {name: value for fit in fits for name, value in fit.marked(fit.begin(state)).items()}

    def parts(state: State) -> dict[str, Part]:
        return {name: Part((2, *shape), np.inf) for fit in fits for name, shape in fit.marked(fit.shapes).items()}

    def contribute(state: State, rows: Rows) -> dict[str, RowTerms]:
        return {name: _limbs(sums) for fit in fits for name, sums in fit.marked(fit.sums(state, rows)).items()}

    def update(state: State, totals: Mapping[str, Total]) -> State:
        sums = {name: total.value[0] * _COARSE + total.value[1] / _FINE for name, total in totals.items()}
        for fit in fits:
            state = state | fit.marked(fit.update(state, fit.own(sums)))
        settled = all(np.abs(fit.own(state)["_step"]).max() < _SETTLED for fit in fits)
        return state | {FINISHED: np.array(True)} if settled else state

    return SumStage(
        name="training", rounds=rounds, share=1, begin=begin, parts=parts, contribute=contribute, update=update
    )


def _limbs(sums: Floats) -> DenseTerms:
    """A site's sums as a coarse part and a fine one, since the grid of fixed point alone would blur a small error."""
    most = (MAX_ENTRY - 1) * _COARSE
    values = np.clip(np.nan_to_num(np.ravel(sums), nan=most), -most, most)
    coarse = np.rint(values / _COARSE * SCALE) / SCALE
    return DenseTerms(np.concatenate([coarse, (values - coarse * _COARSE) * _FINE])[None])


@dataclass(frozen=True)
class ExactFit(Regression):
    @cached_property
    def ends(self) -> Floats:
        """Where the steps of the baseline hazard end, which only predictions need."""
        return np.union1d(self.target.days, np.linspace(0, self.target.days[-1], _BASELINE_STEPS + 1)[1:])

    @cached_property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        size = len(self.terms)
        shapes = {"loss": (1,), "score": (size,), "information": (size, size), "spread": (size, size), "counts": (4,)}
        shapes |= {"levels": (2, len(self.terms.levels)), "clipped": (len(self.terms.mains) + 1,)}
        if self.family == "cox":
            shapes |= {"trend": (size,), "trend_information": (2, size, size), "baseline": (2, len(self.ends))}
        return dict(shapes)

    def begin(self, state: State) -> State:
        return {"trial": np.append(self.constant(state), np.zeros(len(self.terms) - 1)), "repeated": np.array(True)}

    def sums(self, state: State, rows: Rows) -> dict[str, Floats]:
        used, own = self.terms.complete(state, rows, self.number), self.own(state)
        design, y = self.terms.design(state, rows)[used], self.outcomes(state, rows)[used]
        firsts = np.flatnonzero(np.diff(rows.patients.of_row[used], prepend=-1))
        found = {name: np.zeros(shape) for name, shape in self.shapes.items()}
        if not len(y):
            return found
        if self.family == "cox":
            days = rows.time[used, self.number]
            sets = rows.keep(f"risk sets {self.number}", None, lambda: RiskSets.of(design, y, days))
            likelihood = PartialLikelihood(sets, own["trial"])
            found |= self._cox_sums(likelihood, days)
            residuals, pearson = likelihood.residuals() if own["repeated"] else design * 0, 0.0
        else:
            scores = design @ own["trial"]
            means, variances = self.moments(scores)
            residuals, pearson = design * (y - means)[:, None], (np.square(y - means) / (variances + 1e-300)).sum()
            found["loss"] = np.array([self._losses(scores, y).sum()])
            found |= {"score": residuals.sum(axis=0), "information": (design.T * variances) @ design}
        by_patient = residuals if len(firsts) == len(y) else np.add.reduceat(residuals, firsts)
        found |= {"spread": by_patient.T @ by_patient, "counts": np.array([len(y), len(firsts), y.sum(), pearson])}
        if rows.clipped is not None:
            columns = [*(term.column for term in self.terms.mains), rows.x.shape[1] + self.number]
            found["clipped"] = rows.clipped[used][:, columns].sum(axis=0)
        return found | {"levels": np.vstack([np.ones(len(y)), y]) @ self.terms.values(rows.x[used], self.terms.levels)}

    def _losses(self, scores: Floats, y: Floats) -> Floats:
        if self.family == "linear":
            return np.square(y - scores) / 2
        if self.family == "logistic":
            return np.asarray(np.logaddexp(0, scores) - y * scores)
        return self.moments(scores)[0] - y * np.minimum(scores, 25)

    def _cox_sums(self, likelihood: PartialLikelihood, days: Floats) -> dict[str, Floats]:
        sets, starts = likelihood.sets, np.append(0, self.ends[:-1])
        late = np.log(np.maximum(days[sets.events], 0.5) / self.ends[-1])
        lived = np.clip((sets.times[:, None] - starts) / (self.ends - starts), 0, 1)
        events = np.bincount(np.searchsorted(self.ends, days), sets.seen, len(self.ends) + 1)[:-1]
        return {
            "loss": np.array([likelihood.loss]),
            "score": likelihood.score(np.ones(len(late))),
            "information": likelihood.information(np.ones(len(late))),
            "trend": likelihood.score(late),
            "trend_information": np.array([likelihood.information(late), likelihood.information(late**2)]),
            "baseline": np.array([events, np.bincount(sets.time_of, likelihood.risks) @ lived]),
        }

    def update(self, state: State, sums: Mapping[str, Floats]) -> State:
        own = self.own(state)
        if "_loss" in own and sums["loss"][0] > own["_loss"][0] + 1e-9 * (1 + abs(own["_loss"][0])):
            return {"trial": (own["_best"] + own["trial"]) / 2}
        rows, patients, events, _ = sums["counts"]
        if "_free" not in own:
            size = events if self.family == "cox" else sums["information"][0, 0]
            own |= {"_free": _independent(sums["information"], size), "_first": sums["information"]}
        step = self.damped(_inverse(sums["information"], own["_free"]) @ sums["score"], self.terms.reaches(state))
        repeated = np.array(rows > patients + 0.5 or self.terms.study.learner.robust)
        moved = {"_best": own["trial"], "_step": step, "trial": own["trial"] + step, "repeated": repeated}
        return own | {f"_{name}": value for name, value in sums.items()} | moved

    def estimates(self, state: State) -> Estimates:
        own, units = self.own(state), self.terms.in_units(state)
        (rows, patients, events), pearson = map(round, own["_counts"][:3]), float(own["_counts"][3])
        covariance, spare = _inverse(own["_information"], own["_free"]), rows - int(own["_free"].sum())
        quantile, notes = float(scipy.special.ndtri(0.975)), list[str]()
        is_dispersed = self.family == "poisson" and pearson > 1.2 * spare > 0
        is_dispersed = is_dispersed and scipy.special.chdtrc(spare, pearson) < 0.001
        if is_dispersed and not own["repeated"]:
            notes.append(
                f"The counts vary {pearson / spare:.1f} times as much as Poisson counts do, so the errors are robust."
            )
        if is_robust := bool(own["repeated"] or is_dispersed):
            few = 1 if self.family == "cox" else patients / max(patients - 1, 1) * (rows - 1) / max(spare, 1)
            covariance = covariance @ own["_spread"] @ covariance * few
        elif self.family == "linear":
            covariance, quantile = (
                covariance * pearson / max(spare, 1),
                float(scipy.special.stdtrit(max(spare, 1), 0.975)),
            )
        identified, reasons = self._identified(state)
        details: dict[str, Any] = {"errors": "robust" if is_robust else "model", "rows": rows}
        details |= {"patients": patients} | ({} if self.family == "linear" else {"events": events})
        if left_out := round(float(state["_known"][self.number])) - rows:
            notes.append(f"{left_out:,} rows are left out, since they lack one of {listed(self.terms.lacking(state))}.")
        names = [*(term.name for term in self.terms.mains), self.name]
        if clipped := [name for name, count in zip(names, own["_clipped"], strict=True) if count > 0.5]:
            notes.append(f"Some values of {listed(clipped)} were clipped to the study's range, which moves the fit.")
        errors = np.sqrt(np.maximum(((units @ covariance) * units).sum(axis=1), 0))
        if own["repeated"] and patients <= own["_free"].sum():
            errors = errors * np.nan
            notes.append("There are no more patients than terms, so there are no robust errors and no intervals.")
        hazards = np.ones(1)
        if self.family == "cox":
            steps = np.minimum(own["_baseline"][0] / np.maximum(own["_baseline"][1], 1e-12), 1e6)
            hazards = np.maximum(np.cumsum(steps), 1e-9)[np.searchsorted(self.ends, self.target.days)]
            tests = self._proportional_hazards(own, units) if identified.any() else []
            details |= {"stratified": True, "proportional_hazards": tests}
        return Estimates(own["_best"] + own["_step"], identified, errors, quantile, reasons + notes, details, hazards)

    def _identified(self, state: State) -> tuple[NDArray[np.bool_], list[str]]:
        """Which coefficients the rows determine, and why the others have no estimate or are in doubt."""
        own, units, names = self.own(state), self.terms.in_units(state), np.array(self.terms.names)
        (rows, _, events, _), free = np.rint(own["_counts"]), own["_free"]
        shown = np.arange(len(names)) >= (self.family == "cox")
        if rows <= free.sum() or self._rarer(rows, events) == 0:
            cause = "too few rows have every feature" if rows <= free.sum() else "there are too few events"
            cause += " (every row has the same outcome)" * bool(rows > free.sum())
            return shown & False, [f"There is no estimate for {listed(names[shown])}: {cause}."]
        counts = {term.name: pair for term, pair in zip(self.terms.levels, np.rint(own["_levels"].T), strict=True)}
        references = {f"{name}={category}" for name, category in self.terms.references.items()}
        empty = [name for name, (count, _) in counts.items() if not count]
        notes = [
            f'The category "{name}" is empty'
            + (", and it is the reference. Choose another in learner.reference." if name in references else
               ", so it has no estimate. Remove it, or merge it with another.")
            for name in empty
        ]  # fmt: skip
        identified = shown.copy()
        aliases = np.eye(len(names)) - _inverse(own["_first"], free) @ own["_first"]
        for place in np.flatnonzero(~free & shown):
            loadings = np.abs(units @ aliases[:, place]) / units.diagonal()
            involved = shown & (loadings > 1e-6)
            identified &= ~involved
            if not set(empty) & {part for name in names[involved] for part in (name, *name.split(":"))}:
                notes.append(self._collinear(names[1:][involved[1:]].tolist()))
        drift = np.abs(units @ own["_step"]) / units.diagonal() * self.terms.reaches(state) * identified
        if (drifting := drift > _DRIFTING).any():
            identified &= ~drifting
            worst = [at for at in np.argsort(-drift) if at and drifting[at]] or [0]
            pure = [name for name, pair in counts.items() if pair[0] and not self._rarer(*pair)]
            cause = f"everyone in {listed(pure)} has the same outcome" if pure else "the outcome is all but determined"
            notes.append(
                f"Separation: {cause}, so there is no finite estimate for {listed(names[worst])}. Merge categories, "
                "or remove the feature."
            )
        inflation = _inverse(own["_first"], free).diagonal() * own["_first"].diagonal()
        if (near := identified & (inflation > _INFLATED))[1:].any():
            notes.append(f"Nearly collinear with other terms, and so imprecise: {listed(names[1:][near[1:]])}.")
        if few := [name for name, pair in counts.items() if pair[0] and 0 < self._rarer(*pair) < _FEW]:
            notes.append(f"Too few events (under {_FEW}) in {listed(few)}: the intervals there are only rough.")
        if self._rarer(rows, events) < _FEW * identified[1:].sum():
            notes.append(
                f"Too few events (under {_FEW} a term) for {listed(names[1:][identified[1:]])}: the ratios may be "
                "overstated. Use fewer terms."
            )
        return identified, list(dict.fromkeys(notes))

    def _rarer(self, rows: float, events: float) -> float:
        """How many of the rows' outcomes a ratio rests on."""
        return {"linear": np.inf, "logistic": min(events, rows - events)}.get(self.family, events)

    def _collinear(self, names: list[str]) -> str:
        if len(names) > 1:
            return f"The terms {listed(names)} are collinear, so none of them has an estimate. Remove one."
        within = " within any site" if self.family == "cox" else ""
        return f"The term {listed(names or self.terms.names[:1])} does not vary{within}, so it has no estimate."

    def _proportional_hazards(self, own: State, units: Floats) -> list[dict[str, Any]]:
        """The score test of each coefficient changing with log time (Grambsch and Therneau, 1994), and of all."""
        mixed, squared = own["_trend_information"]
        inverse, free = _inverse(own["_information"], own["_free"]), np.flatnonzero(own["_free"])
        # A term in its own units is this combination of the standardised ones.
        back = np.linalg.inv(units / units.diagonal()[:, None]).T[free]
        score = back @ (own["_trend"] - mixed @ inverse @ own["_score"])
        variance = back @ (squared - mixed @ inverse @ mixed) @ back.T
        tested = np.flatnonzero(variance.diagonal() > 1e-9)
        groups = [(self.terms.names[free[at]], [at]) for at in tested] + [("all", list(tested))] * bool(len(tested))
        found = []
        for name, at in groups:
            chi2 = max(float(score[at] @ np.linalg.pinv(variance[np.ix_(at, at)], hermitian=True) @ score[at]), 0.0)
            found.append({"term": name, "chi2": chi2, "df": len(at), "p": float(scipy.special.chdtrc(len(at), chi2))})
        return found


def _independent(information: Floats, size: float) -> NDArray[np.bool_]:
    """The terms that are no combination of earlier ones. `size` is the information of a term that varies as usual."""
    left, free = information.copy(), np.zeros(len(information), dtype=bool)
    for at in range(len(left)):
        if left[at, at] > 1e-10 * (information[at, at] + size) + 1e-12:
            free[at] = True
            left -= np.outer(left[at], left[at]) / left[at, at]
    return free


def _inverse(information: Floats, free: NDArray[np.bool_]) -> Floats:
    """Among the `free` terms, with zeros for the others."""
    inverse, among = np.zeros_like(information), np.ix_(free, free)
    sizes = np.sqrt(np.maximum(information.diagonal()[free], 1e-300))
    inverse[among] = np.linalg.pinv(information[among] / np.outer(sizes, sizes), hermitian=True)
    inverse[among] /= np.outer(sizes, sizes)
    return inverse
