"""How much noise each CKKS operation adds, and how far it can move a score.

Noise is given as a standard deviation in the real part of a slot, before division by the scale. Its effect on the
scores is bounded over all rows inside the model's bounds; the noise itself is random, and is bounded by `DEVIATIONS`.
"""

import math
from dataclasses import dataclass

import numpy as np

from careveil.he.lowering import Lowered
from careveil.model.arrays import Floats

DEVIATIONS = 7
"""A normal variable passes this once in 4e11 draws."""
_HEAVY_TAIL = 2
"""A product of two random polynomials is Laplace in each slot. Counted twice, it passes the limit once in 4e8."""
_ERROR_DEVIATION = 3.3
"""Of each coefficient: SEAL's error distribution, and the rounding of the message."""
_RESOLUTION = 2**8
"""Even a value that no score depends on stays this many times above its noise, so that the bounds keep holding."""


@dataclass(frozen=True)
class Influence:
    """Norms of the greatest change in any score for a unit change in each value at one point of the chain."""

    total: float
    euclidean: float
    greatest: float

    def __mul__(self, factor: float) -> "Influence":
        return Influence(self.total * factor, self.euclidean * factor, self.greatest * factor)


@dataclass(frozen=True)
class Noise:
    """An even part in every slot, and a spike in a few.

    SEAL's key switch splits a ciphertext into digits that are not centred on zero. Their mean adds an error that is
    about a hundred times larger in the first slot than in most, and the same at each use of a key, so spikes add up.
    """

    variance: float = 0.0
    spike: float = 0.0

    def __add__(self, other: "Noise") -> "Noise":
        return Noise(self.variance + other.variance, self.spike + other.spike)

    def __mul__(self, times: float) -> "Noise":
        return Noise(self.variance * times, self.spike * times)

    def effect(self, influence: Influence) -> float:
        """A bound on the change in a score, at scale 1."""
        return DEVIATIONS * math.hypot(influence.euclidean * math.sqrt(self.variance), influence.greatest * self.spike)


def fresh(degree: int) -> Noise:
    return Noise(_ERROR_DEVIATION**2 * degree / 2)


def rescaling(degree: int) -> Noise:
    """Rounding errors of variance 1/12, times a secret key of which two thirds is 1 or -1."""
    return Noise(_HEAVY_TAIL**2 * degree / 2 * (1 + 2 * degree / 3) / 12)


def key_switch(degree: int, excess: int) -> Noise:
    """When no prime has more than `excess` bits over the special one. It allows for 16 primes that large."""
    key = 4 * 2.0**excess * math.sqrt(fresh(degree).variance)
    return Noise((_HEAVY_TAIL * key) ** 2 * degree / 12, key * degree / math.sqrt(8)) + rescaling(degree)


def weight_rounding(terms: int, slots: int) -> float:
    """What a sum of `terms` products can be off by, when its plaintexts repeat every `slots` slots.

    Rounding a plaintext's coefficients gives the same error at each use, so here the terms add up in full. By Parseval
    the root mean square error is at most the root of `slots / 2`; a lone tiny weight can vanish, and is below `slots`.
    """
    return terms * math.sqrt(slots / 2) + slots


def influences(lowered: Lowered, error: float) -> list[tuple[Influence, Influence]]:
    """For each step, the influence of its inputs and of its `t`, from the chain rule on absolute values."""
    floor = error * _RESOLUTION
    found = [(_norms(np.full((1, 1), floor)), Influence(1.0, 1.0, 1.0))] * len(lowered.steps)
    effect = None
    for index, step in reversed(list(enumerate(lowered.steps))):
        if effect is None:
            after, effect = Influence(1.0, 1.0, 1.0), abs(step.weights).toarray()
        else:
            # No factor `t * t - root` is above 1 in magnitude.
            effect = effect * 2 * len(step.roots)
            after, effect = _norms(effect), effect @ abs(step.weights)
        effect = np.maximum(effect, floor)
        found[index] = _norms(effect), after
    return found


def _norms(effect: Floats) -> Influence:
    return Influence(float(effect.sum(axis=1).max()), float(np.linalg.norm(effect, axis=1).max()), float(effect.max()))
