"""The scale of every value in a gradient's circuit, followed through the real primes, and the limits that result."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from careveil.encrypted_training.shape import REPLY_LEVEL, Shape
from careveil.encrypted_training.step import Examples, Step
from careveil.errors import RefusedError

_ROW_NOISE = 1e-4
"""More than the deviation of the noise in one row's term, where its values and the weights are about 1."""
_GRID_OVER_NOISE = 32


@dataclass(frozen=True)
class Scales:
    x: float
    counts: float
    targets: float
    weights: float
    gradient: float
    cubic_weights: float = 0.0
    cubic: tuple[float, ...] = ()


@lru_cache(maxsize=16)
def scales_of(shape: Shape) -> Scales:
    """Terms that are added must have one scale, so the site encodes each factor at whichever makes them agree."""
    q = shape.ring.primes
    if shape.is_network:
        x, unit, counts = 2.0**22, 2.0**26, 2.0**26
        targets = counts * unit**2 / q[4]
        return Scales(x, counts, targets, unit * q[5] / x, targets / q[3] * unit / q[2] * x)
    x, score, residual = 2.0**24, 2.0**28, 2.0**26
    targets = residual * q[2]
    upper = targets / (score**2 / q[3]) * q[3]
    cubic = targets / x, targets / score * q[3] / x, upper / x, upper / score * q[4] / x
    return Scales(x, x, targets, targets / x * q[4] / x, residual * x, score * q[4] / x, cubic)


def check_room(step: Step, examples: Examples) -> None:
    """Refuse a step whose gradient might not fit the modulus, which would give a wrong one and no sign of it.

    The bound is Cauchy and Schwarz's. Values before the last may wrap around, since all the arithmetic is modular.
    """
    shape = step.shape
    room = math.prod(shape.ring.primes[:REPLY_LEVEL]) / 4 / scales_of(shape).gradient
    with np.errstate(over="ignore", invalid="ignore"):
        bound = np.linalg.norm(step.slopes(examples), axis=0).max() * examples.longest_column
    if not bound < room:
        raise RefusedError(
            "the gradient could overflow the modulus of its ciphertexts; narrow the study's ranges so that extreme "
            "values are clipped, or store fewer rows"
        )


def grid_of(step: Step, examples: Examples) -> float:
    """What a decrypted gradient is rounded to: far more than its noise, and far less than its sampling error."""
    cubics = np.abs(step.cubics[list(step.shape.cubic)]).sum(axis=1) / 8
    gain = max(1.0, float(np.linalg.norm(step.weights, axis=(1, 2)).max()), *cubics)
    return float(2.0 ** math.ceil(math.log2(_GRID_OVER_NOISE * _ROW_NOISE * gain * max(examples.longest_column, 1))))
