"""The least scales and primes that keep a chain within its error, in bits.

Of the error allowed, a quarter goes to the client's rounding, half to the rounding of weights, a sixteenth to noise
and an eighth to float64. Noise gets so little because the grid that hides it must be far coarser.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from careveil.he import noise
from careveil.he.noise import Influence, Noise
from careveil.he.ring import LARGEST_PRIME, secure_bits
from careveil.he.tiling import Tiling, pieces

BLINDING_FLOOR_BITS = 10
"""The least blinding factor. Its encoding must not round it to zero or below."""
BLINDING_RANGE_BITS = 8
_HEADROOM_BITS = 3
"""One for the sign, one that SEAL's encoder wants, and one for noise and for primes being below their power of two."""
_EXCESSES = (-8, -4, 0, 4, 8, 12, 16)


@dataclass(frozen=True)
class Demand:
    """What a chain asks of the parameters, whatever its layout."""

    influences: Sequence[tuple[Influence, Influence]]
    roots: Sequence[int]
    """How many each step has."""
    bound: float
    error: float
    metered: bool
    blinded: bool
    encrypted_weights: bool

    @property
    def float_error(self) -> float:
        """What float64 loses in preparing, encoding and decoding values: a few units in the last place at each step."""
        return 2.0**-51 * (self.bound + sum(before.total for before, _ in self.influences))


@dataclass(frozen=True)
class Layout:
    degree: int
    interleave: int
    paired: bool
    tilings: tuple[Tiling, ...]

    def gain(self, metered: bool) -> int:
        """How many copies of each score the last fold adds together."""
        copies = self.degree // 2 // self.interleave // self.tilings[-1].period
        return copies * (1 if self.paired else 2) if metered else 1


@dataclass(frozen=True)
class Scales:
    prime_bits: tuple[int, ...]
    input_bits: int
    summed_bits: tuple[int, ...]
    """The scale of each step's `t`, after rescaling."""
    drops: tuple[tuple[int, int], ...]
    """For each step, the primes spent after its affine layer and after each product."""


def choose_scales(demand: Demand, layout: Layout) -> Scales | None:
    """The fewest primes, and then the fewest bits; None if nothing is secure at this degree."""
    found = (_with_excess(demand, layout, excess) for excess in _EXCESSES)
    secure = [scales for scales in found if sum(scales.prime_bits) <= secure_bits(layout.degree)]
    return min(secure, key=lambda scales: (len(scales.prime_bits), sum(scales.prime_bits)), default=None)


def _with_excess(demand: Demand, layout: Layout, excess: int) -> Scales:
    """With a special prime that has `excess` bits fewer than the largest: it saves bits and makes rotations noisier."""
    degree, tilings = layout.degree, layout.tilings
    smallest, largest = degree.bit_length() + 9, min(LARGEST_PRIME, LARGEST_PRIME + excess)
    switch, rescale = noise.key_switch(degree, excess), noise.rescaling(degree)
    share = demand.error / 16 / math.sqrt(sum(3 + 2 * roots for roots in demand.roots))
    gain = layout.gain(demand.metered)

    def least(added: Noise, influence: Influence) -> int:
        return _bits(added.effect(influence) / share)

    def primes(bits: int) -> list[int]:
        count = pieces(bits, largest)
        return [max(smallest, (bits + index) // count) for index in range(count)]

    def weight_bits(tiling: Tiling, influence: Influence) -> int:
        terms = tiling.chunk_inputs * tiling.diagonals * tiling.fold
        rounding = noise.weight_rounding(terms, tiling.period * layout.interleave if tiling.period > 1 else 1)
        bits = _bits(rounding * influence.total * (1 + layout.paired) / (demand.error / 2 / len(tilings)))
        return max(bits, least(noise.fresh(degree) * terms, influence)) if demand.encrypted_weights else bits

    scale = input_bits = least(noise.fresh(degree) + switch * (tilings[0].baby - 1), demand.influences[0][0])
    spent: list[int] = []
    summed, drops = [], []
    for index, (tiling, (_, influence), roots) in enumerate(zip(tilings, demand.influences, demand.roots, strict=True)):
        folds = (tiling.fold * (1 if roots else gain)).bit_length() - 1
        folding = Noise(switch.variance * tiling.fold, switch.spike * folds) if folds else Noise()
        switches = tiling.giant - 1 + (tiling.giant if index or demand.encrypted_weights else 0)
        before = switch * switches * tiling.fold + noise.fresh(degree) * tiling.fold * demand.encrypted_weights
        scale = max(scale + weight_bits(tiling, influence), least(before, influence))
        target = least(rescale * tiling.fold + folding, influence)
        if roots:
            following = demand.influences[index + 1][0]
            relinearising = least(switch * tilings[index + 1].baby, following * roots)
            target = max(target, pieces(relinearising, 2), smallest)
            if roots > 1:
                target = max(target, least(rescale, following * roots))
            dropped, between = primes(max(scale - target, smallest)), primes(target)
            spent += dropped + between * (roots - 1)
            drops.append((len(dropped), len(between)))
            summed.append(target)
            scale = 2 * target
            continue
        room = _bits(demand.bound * gain * (2 if layout.paired else 1)) + _HEADROOM_BITS
        if demand.blinded:
            scale, room = scale + BLINDING_FLOOR_BITS, room + BLINDING_RANGE_BITS
        scale = max(scale, least(folding, influence))
        # Rescaling here only makes the fold and the reply cheaper, so it is done if it saves a whole prime.
        count = pieces(scale + room, largest) - pieces(target + room, largest)
        dropped = primes(min(count * largest, max(scale - target, smallest))) if count > 0 else []
        final = max(target, scale - sum(dropped)) if dropped else scale
        spent += dropped + primes(final + room)
        drops.append((len(dropped), 0))
        summed.append(final)
    rotates = gain > 1 or any(tiling.diagonals * tiling.fold > 1 for tiling in tilings)
    alone = len(spent) == 1 and not (rotates or demand.encrypted_weights)
    special = [] if alone else [max(smallest, max(spent) - excess)]
    return Scales((*reversed(spent), *special), input_bits, tuple(summed), tuple(drops))


def _bits(number: float) -> int:
    return math.ceil(math.log2(max(number, 1.0)))
