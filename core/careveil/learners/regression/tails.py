"""How far private regression widens its bounds for a cohort with long tails.

Bounds that suit normal features give little weight to a patient with twenty positive nodes. Where an effect is not
linear those patients decide the fit, so leaving them out estimates another quantity. Wider bounds cost noise, and the
choice here has the least squared error of the two together. The bias that may be left goes into the intervals.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from careveil.arrays import Floats
from careveil.federation.stages import Total

OUTLYING = 3.0
"""In standard deviations, where a number's tail begins."""
_NORMAL_TAIL, _EXPONENTIAL_TAIL = 0.004, 0.018
_DEVIATIONS = 2.8
_BIAS = 0.45
"""As a share of the coefficient, if its effect stops in the tail and the bounds are not widened. This figure,
and the power of the stretch with which it falls, are fitted to public and synthetic cohorts."""
_BLUR = 0.24
"""The most that widening lets noise move the information, as a share of it."""


def tail_counts(outlying: Total, lopsided: NDArray[np.bool_], patients: float) -> Floats:
    """The outlying patients of each term, or 0 if a normal distribution and noise could give as many.

    A `lopsided` number is taken to have an exponential distribution's at least, since noise can hide them.
    """
    is_clear = outlying.value > _NORMAL_TAIL * patients + _DEVIATIONS * outlying.noise
    return np.asarray(np.maximum(outlying.value * is_clear, _EXPONENTIAL_TAIL * patients * lopsided))


def not_linear(misfit: Total, counts: Floats) -> NDArray[np.bool_]:
    """Which terms' tails clearly depart from the fit."""
    return np.asarray((misfit.value**2 > _DEVIATIONS**2 * _by_chance(misfit, counts)) & (counts > 0))


def _by_chance(misfit: Total, counts: Floats) -> Floats:
    """The variance of the misfit if the model is right."""
    return misfit.noise**2 + counts / 6


@dataclass(frozen=True)
class Widening:
    stretch: float
    """Of the length of design that keeps its full weight."""
    leeway: float
    """Of the residual that is not clipped."""
    biases: Floats
    """What may be left in each coefficient, as a share of it."""


@dataclass(frozen=True, kw_only=True)
class Tails:
    """What the first rounds found, before any widening. Errors are in standard errors of the exact fit."""

    patients: float
    counts: Floats
    """As `tail_counts` gives them."""
    misfit: Total
    """The sum of their residuals, each as a share of its bound, and with the sign of the term."""
    effects: Floats
    longest: Floats
    """For each term, the stretch that would give its full weight to a patient at the end of its range."""
    rarest: float
    """The stretch without which the rarest category would lose all its weight."""
    skew: Total
    """How many more patients lie far above the fit than far below it."""
    room: float
    """Where a residual is clipped, in deviations."""
    noise: float
    noise_power: float
    """The noise grows with this power of the stretch."""
    blur: float

    def widening(self) -> Widening:
        most = max(math.sqrt(_BLUR / self.blur), 1)
        least = np.clip(min(self.rarest, self.noise ** (-1 / self.noise_power)), 1, most)
        stretches = np.geomspace(least, most, 60)[:, None]
        beyond = np.maximum(1 - (stretches / self.longest) ** 2, 0)
        biases = _BIAS * self._doubts() * beyond / stretches ** (1 + self.noise_power / 2)
        noises = self.noise * stretches[:, 0] ** self.noise_power
        # Noise falls on every term, and bias on few.
        best = np.argmin(0.3 * np.square(biases * self.effects).max(axis=1) + noises**2)
        return Widening(stretches[best, 0], self._leeway(noises[best]), biases[best])

    def _doubts(self) -> Floats:
        """From 0 to 1 for each term: how far the model may be wrong in its tail."""
        chance = _by_chance(self.misfit, self.counts)
        misfit = np.sqrt(np.maximum(self.misfit.value**2 - 2 * chance, 0) + chance / 2)
        return np.asarray(np.minimum(4 * misfit / np.maximum(self.counts, 1), 1.5) * (self.counts > 0))

    def _leeway(self, noise: float) -> float:
        """Clipping a skewed outcome moves its mean, by an amount that falls with the square of the leeway."""
        skew = abs(float(self.skew.value[0]))
        bias = 0.2 * self.room * skew / math.sqrt(self.patients) * (skew > _DEVIATIONS * self.skew.noise)
        return max(float(2 * (bias / noise) ** 2) ** (1 / 6), 1)
