"""The sparse vector filter of Sharma et al., for comparison in simulations.

It bounds each entry of a site's update, not a patient's influence, and its `epsilon` pays only for the threshold. So
it gives no useful guarantee to a patient, and no site runs it.
"""

import math

import numpy as np

from careveil.arrays import Floats
from careveil.privacy.randomness import as_laplace, uniform
from careveil.study.training import Svt

_MAX_PASSES = 1000


def sparse_vector(update: Floats, steps: int, settings: Svt) -> Floats:
    """Keep a share of the entries that pass a noisy threshold, with Laplace noise, and zero the rest."""
    gamma = settings.gamma
    entries = np.clip(update / steps, -gamma, gamma)
    wanted = math.ceil(settings.fraction * len(entries))
    threshold = settings.tau + _laplace(1, 2 * gamma / settings.epsilon)[0]
    query_scale = 4 * wanted * gamma / _query_epsilon(wanted, settings)
    passed = np.zeros(len(entries), dtype=bool)
    for _ in range(_MAX_PASSES):
        passed |= np.abs(entries) + _laplace(len(entries), query_scale) >= threshold
        if passed.sum() >= wanted:
            break
    candidates = np.flatnonzero(passed)
    chosen = candidates[np.argsort(uniform(len(candidates)))[:wanted]]
    released = np.zeros(len(entries))
    released[chosen] = np.clip(entries[chosen] + _laplace(len(chosen), 2 * gamma / settings.noise_var), -gamma, gamma)
    return released * steps


def _query_epsilon(wanted: int, settings: Svt) -> float:
    """The split between threshold and queries that Lyu, Su and Li (2017) find best."""
    return float(settings.epsilon * (2 * wanted) ** (2 / 3))


def _laplace(count: int, scale: float) -> Floats:
    return as_laplace(uniform(count)) * scale
