"""From a patient's charges to their epsilon."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from careveil.arrays import Floats
from careveil.privacy.accounting import ORDERS, epsilon_of

_ORDERS = np.array(ORDERS, dtype=np.float64)


def epsilon_spent(numbers: Iterable[int], costs: Mapping[int, Floats], delta: float) -> float:
    """The epsilon of these charges together. A repeated number is a run that took one person for several."""
    parts = [group_cost(costs[number], times) for number, times in Counter(numbers).items()]
    return epsilon_of(np.sum(parts, axis=0), delta) if parts else 0.0


def group_cost(cost: Floats, size: int) -> Floats:
    """What a run costs someone whom it counted as `size` patients, which is more than `size` times as much.

    A cost in proportion to the order is that of Gaussian noise, and grows with the square of the sensitivity. Any
    other takes the general bound of Mironov's "Renyi Differential Privacy", proposition 2: twice the group costs at
    most three times as much at twice the order, for orders from 2.
    """
    if size == 1 or np.allclose(cost / _ORDERS, cost[0] / _ORDERS[0], rtol=1e-9, atol=0):
        return cost * size**2
    doublings = math.ceil(math.log2(size))
    # A Renyi divergence never falls as its order grows, so the next stored order bounds one that is not stored.
    places = np.searchsorted(_ORDERS, np.maximum(_ORDERS, 2) * 2**doublings)
    grown: Floats = np.append(cost, np.inf)[places] * 3**doublings
    return grown
