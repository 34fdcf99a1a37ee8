"""The layout and the parameters that are expected to be fastest."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from careveil.errors import RefusedError
from careveil.he.costs import Costs
from careveil.he.lowering import Lowered, Windows, groupings
from careveil.he.ring import DEGREES
from careveil.he.scales import Demand, Layout, Scales, choose_scales
from careveil.he.tiling import Tiling, pieces, power_of_two

_EXPECTED_USES = 8
_EXPECTED_PATIENTS = 128
"""Weights are encoded, or encrypted, once. That cost is spread over so many requests or patients, whichever come first.

A circuit for a large batch is often used once, so it must be quick the first time.
"""


@dataclass(frozen=True)
class Choice:
    cost: float
    lowered: Lowered
    demand: Demand
    windows: Windows
    layout: Layout
    scales: Scales


def search(forms: Sequence[tuple[Lowered, Demand]], batch: int) -> Choice:
    """The cheapest way to answer `batch` patients with any form of a model, at the two smallest degrees that can."""
    ways = [
        (lowered, windows, demand, doubled)
        for lowered, demand in forms
        for windows in groupings(lowered)
        for doubled in (False, True)
        # Absorbed weights need the imaginary half for their signs, and a linear model has a better use for it.
        if not doubled or (len(lowered.steps) > 1 and lowered.steps[0].shares is None and not demand.encrypted_weights)
    ]
    best: list[Choice] = []
    precise = False
    for degree in DEGREES:
        choices = [choice for way in ways for choice in _choices(*way, batch, degree)]
        precise = precise or bool(choices)
        if fitting := [choice for choice in choices if choice.cost < math.inf]:
            best.append(min(fitting, key=lambda choice: choice.cost))
        if len(best) == 2:
            break
    if best:
        return min(best, key=lambda choice: choice.cost)
    demand = forms[0][1]
    if precise:
        raise RefusedError("this model cannot run encrypted: its layers are too large to hold as ciphertexts")
    raise RefusedError(
        f"this model cannot run encrypted: its {sum(demand.roots)} successive products, to within {demand.error:g}, "
        "need a larger modulus than any secure CKKS parameters have. Use fewer layers, or allow a larger error"
    )


def _choices(
    lowered: Lowered, windows: Windows, demand: Demand, doubled: bool, batch: int, degree: int
) -> Iterator[Choice]:
    paired = len(lowered.steps) == 1 and batch > 1 and not (demand.blinded or demand.encrypted_weights)
    needed = power_of_two(pieces(batch, 1 + paired))
    # Full lanes need no rotation, which can repay empty slots; but a quota would count those.
    widest = min(degree // 2, needed if demand.metered or batch == 1 else 4 * needed)
    uses = min(_EXPECTED_USES, max(1, _EXPECTED_PATIENTS / batch))
    for interleave in _powers(widest):
        lanes, blocks = degree // 2 // interleave, pieces(batch, interleave * (1 + paired))
        for abreast in _powers(min(lanes, power_of_two(len(windows.columns))))[-4:]:
            options = _tilings(lowered, windows, lanes, abreast, doubled)
            layout = Layout(degree, interleave, paired, doubled, tuple(stage[0] for stage in options))
            # The best tilings depend on the primes, and the primes a little on the tilings.
            for _ in range(2):
                if (scales := choose_scales(demand, layout)) is None:
                    break
                costs = Costs(lowered, demand, layout, scales, blocks, uses)
                yield Choice(costs.total(), lowered, demand, windows, layout, scales)
                cheapest = tuple(min(stage, key=partial(costs.stage, index)) for index, stage in enumerate(options))
                if cheapest == layout.tilings:
                    break
                layout = replace(layout, tilings=cheapest)


def _powers(most: int) -> list[int]:
    return [1 << exponent for exponent in range(most.bit_length())]


def _tilings(lowered: Lowered, windows: Windows, lanes: int, abreast: int, doubled: bool) -> list[list[Tiling]]:
    """For each step, the tilings to choose from. All of one step leave their outputs in the same places.

    A client lays out the first step's inputs as it is told. Later steps take theirs as they come.
    """
    groups, columns = len(windows.columns), pieces(windows.columns.shape[1], 1 + doubled)
    height = min(power_of_two(windows.rows), lanes // abreast)
    options = [
        [
            Tiling(groups, windows.rows, columns, abreast, height, fold, diagonals, baby)
            for fold in reversed(_powers(min(lanes // abreast // height, power_of_two(columns))))
            for diagonals in reversed(_powers(min(height, power_of_two(pieces(columns, fold)))))
            for baby in _powers(min(diagonals, 64))
        ]
    ]
    for step in lowered.steps[1:]:
        before, rows = options[-1][0], step.weights.shape[0]
        height = min(power_of_two(rows), lanes)
        diagonals = min(height, before.output_period)
        fold = before.output_period // diagonals
        options.append([Tiling(1, rows, before.width, 1, height, fold, diagonals, baby) for baby in _powers(diagonals)])
    return options
