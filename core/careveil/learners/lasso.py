"""The lasso's penalty on a quadratic loss, which the coordinator solves by itself between rounds."""

import numpy as np

from careveil.arrays import Floats

_MAX_TURNS = 3000


def sparse_minimum(hessian: Floats, gradient: Floats, start: Floats, penalties: Floats) -> Floats:
    """The `w` that minimises `penalties @ |w|` plus the quadratic with this Hessian, and this gradient at `start`.

    It is FISTA with restarts (O'Donoghue and Candes, 2015), on coordinates scaled to equal curvature.
    """
    scale = np.sqrt(hessian.diagonal())
    rates = 1 / (np.linalg.eigvalsh(hessian / np.outer(scale, scale))[-1] * scale**2)
    best, ahead, turns = start, start, 0
    for _ in range(_MAX_TURNS):
        before, best = best, shrunk(ahead - rates * (gradient + hessian @ (ahead - start)), rates * penalties)
        if np.abs(best - ahead).max() <= 1e-13 + 1e-7 * np.abs(best - start).max():
            break
        turns = 0 if ((ahead - best) / rates) @ (best - before) > 0 else turns + 1
        ahead = best + turns / (turns + 3) * (best - before)
    return best


def shrunk(values: Floats, by: Floats) -> Floats:
    """Each value moved towards zero, and no further."""
    return values - np.clip(values, -by, by)
