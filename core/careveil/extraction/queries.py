"""What a site might ask: its real patients, or synthetic ones."""

from collections.abc import Callable
from functools import partial

import numpy as np

from careveil.arrays import Floats
from careveil.model import Preprocessing

Source = Callable[[int, np.random.Generator], Floats]
"""Gives up to that many rows, in the order in which they are asked."""

FEW_PATIENTS = 50
"""About what the attacking hospital of the paper had."""
_MISSING_SHARE = 0.1


def sources(steps: Preprocessing, real: Floats | None) -> dict[str, Source]:
    """The ways of asking that are open to a site that holds the rows `real`."""
    found: dict[str, Source] = {}
    if real is not None:
        found["Real patients"] = partial(_shuffled, real)
        found[f"{min(FEW_PATIENTS, len(real))} real patients, then synthetic ones like them"] = partial(_imitated, real)
    return found | {"Synthetic patients from the public ranges": partial(within_ranges, steps)}


def within_ranges(steps: Preprocessing, count: int, random: np.random.Generator) -> Floats:
    """Uniform over the bounds, with some values missing where the model marks that."""
    rows = random.uniform(steps.low, steps.high, (count, len(steps.low)))
    for column in steps.marks:
        rows[random.random(count) < _MISSING_SHARE, column] = np.nan
    return rows


def _shuffled(real: Floats, count: int, random: np.random.Generator) -> Floats:
    return real[random.permutation(len(real))[:count]]


def _imitated(real: Floats, count: int, random: np.random.Generator) -> Floats:
    """Each column is drawn on its own from the few real rows, as in the paper."""
    few = _shuffled(real, FEW_PATIENTS, random)
    drawn = np.take_along_axis(few, random.integers(len(few), size=(count, few.shape[1])), axis=0)
    return np.vstack([few, drawn])[:count]
