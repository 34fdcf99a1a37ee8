"""What releases cost, by Google's dp-accounting, for adding or removing one patient.

That library takes a second to import, so only the functions that need it do.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from careveil.arrays import Floats

ORDERS: tuple[float, ...] = (*(n / 2 for n in range(4, 20)), *range(10, 33), 40, 48, 64, 128, 256, 1024)
"""The Renyi orders of every cost. Ledgers store costs at these orders, so they never change."""


@dataclass(frozen=True)
class Release:
    """`count` sums of vectors of norm at most 1, each over a Poisson sample of patients, with Gaussian noise."""

    noise: float
    count: int = 1
    sampling_rate: float = 1.0


def renyi_cost(releases: Sequence[Release]) -> Floats:
    """The Renyi divergence at each of `ORDERS`. The costs of runs add up."""
    import dp_accounting

    accountant = dp_accounting.rdp.RdpAccountant(ORDERS)
    for release in releases:
        event: Any = dp_accounting.GaussianDpEvent(release.noise)
        if release.sampling_rate < 1:
            event = dp_accounting.PoissonSampledDpEvent(release.sampling_rate, event)
        accountant.compose(event, release.count)
    # Rounding can leave a tiny cost below zero.
    return np.maximum(np.asarray(accountant.rdp, dtype=np.float64), 0)


def epsilon_of(cost: Floats, delta: float) -> float:
    """The epsilon that a Renyi cost implies at a `delta` above zero, exactly as dp-accounting has it.

    It is the best over the orders of Canonne, Kamath and Steinke's (2020) proposition 12. Where the divergence alone
    keeps the total variation distance under `delta`, it is zero.
    """
    bounds = (
        0.0
        if delta**2 + math.expm1(-each) > 0
        else each + math.log1p(-1 / order) - math.log(delta * order) / (order - 1)
        for order, each in zip(ORDERS, cost.tolist(), strict=True)
    )
    return max(0.0, min(bounds))


def spent(releases: Sequence[Release], delta: float) -> float:
    """The epsilon of all the releases together.

    Without sampling they compose to one Gaussian mechanism, whose epsilon is known exactly (Balle and Wang, 2018) and
    is a little lower than the Renyi bound.
    """
    from dp_accounting import get_epsilon_gaussian

    if not releases:
        return 0.0
    if any(release.sampling_rate < 1 for release in releases):
        return epsilon_of(renyi_cost(releases), delta)
    return float(get_epsilon_gaussian(sum(each.count / each.noise**2 for each in releases) ** -0.5, delta))


def gaussian_noise(epsilon: float, delta: float) -> float:
    """The noise at which one sum spends the whole budget. A sum that may spend a share s needs this over sqrt(s)."""
    from dp_accounting import get_sigma_gaussian

    # The margin keeps rounding in the root finder from ever putting the cost above the budget.
    return float(get_sigma_gaussian(epsilon, delta)) * (1 + 1e-9)


def sampled_noise(epsilon: float, delta: float, others: Sequence[Release], count: int, sampling_rate: float) -> float:
    """The least noise, to 0.5%, at which `count` sampled sums fit the budget beside `others`. Infinite if none does."""

    def fits(noise: float) -> bool:
        return spent([*others, Release(noise, count, sampling_rate)], delta) <= epsilon

    low, high = 0.1, 1e6
    if not fits(high):
        return math.inf
    while high > low * 1.005:
        middle = math.sqrt(low * high)
        low, high = (low, middle) if fits(middle) else (middle, high)
    return high


def shared_noise(noise: float, sites: int, colluders: int) -> float:
    """What each site adds, so that the sites outside any `colluders` still add `noise` between them."""
    return noise / math.sqrt(max(1, sites - colluders))
