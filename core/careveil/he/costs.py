"""How long a layout is expected to take.

Costs are microseconds at degree 8192, measured once on one core; only their proportions matter.
"""

import math
from dataclasses import dataclass

from careveil.he.lowering import Lowered
from careveil.he.plan import MAX_CIPHERTEXT_BYTES, working_bytes
from careveil.he.scales import Demand, Layout, Scales
from careveil.he.tiling import Tiling
from careveil.he.weights import MAX_ENCODED_BYTES, MAX_ENCRYPTED_WEIGHT_BYTES, relinearises_late


def _key_switch(level: int) -> float:
    return 110 * level**2 + 170 * level + 210


def _encryption(level: int) -> float:
    """With the encoding, and the loading at the other end."""
    return 180 + 700 * level


@dataclass(frozen=True)
class Costs:
    """A cost is infinite where the ciphertexts would not fit the limits of memory."""

    lowered: Lowered
    demand: Demand
    layout: Layout
    scales: Scales
    blocks: int
    uses: float

    def total(self) -> float:
        stages = sum(self.stage(index, tiling) for index, tiling in enumerate(self.layout.tilings))
        return self.blocks * stages * math.pow(self.layout.degree / 8192, 1.07)

    def stage(self, index: int, tiling: Tiling) -> float:
        """One block through one step, with the encryption before the first and the decryption after the last."""
        demand, degree, roots = self.demand, self.layout.degree, self.demand.roots[index]
        spent = [
            drop + between * (count - 1) for (drop, between), count in zip(self.scales.drops, demand.roots, strict=True)
        ]
        level = max(1, len(self.scales.prime_bits) - 1) - sum(spent[:index])
        drop = self.scales.drops[index][0]
        after = level - drop
        if working_bytes(tiling, degree, level) > MAX_CIPHERTEXT_BYTES:
            return math.inf

        late = index > 0 and relinearises_late(tiling, demand.encrypted_weights)
        switches = tiling.inputs * (tiling.baby - 1) + tiling.outputs * (tiling.giant - 1)
        switches += tiling.outputs * tiling.giant * (late or demand.encrypted_weights)
        switches += tiling.inputs * (index > 0 and not late)
        folds = (tiling.fold * (1 if roots else self.layout.gain(demand.metered))).bit_length() - 1
        folds += self.layout.doubled and not index
        each = 140 * level * drop + folds * _key_switch(after)
        each += roots * 70 * after + (roots - 1) * (_key_switch(after) + 140 * after) if roots else 450 * after
        encryption = 0 if index else tiling.inputs * _encryption(level)
        return (
            encryption
            + self._products(index, tiling, level, late)
            + switches * _key_switch(level)
            + tiling.outputs * each
        )

    def _products(self, index: int, tiling: Tiling, level: int, late: bool) -> float:
        size = 8 * self.layout.degree * level
        if self.demand.encrypted_weights:
            if 2 * size * tiling.products > MAX_ENCRYPTED_WEIGHT_BYTES:
                return math.inf
            return tiling.products * (105 * level + _encryption(level) / self.uses / self.blocks)
        # As if the weights that are not zero fell on the diagonals at random.
        products = -tiling.products * math.expm1(-self.lowered.steps[index].weights.nnz / tiling.products)
        real = self.lowered.steps[index].shares is None and (index or not self.layout.doubled)
        if tiling.height * tiling.fold == 1 and real:
            encodings = 0.0
        else:
            kept = min(products, MAX_ENCODED_BYTES / len(self.lowered.steps) / size)
            encodings = products - kept + kept / self.uses / self.blocks
        return level * (products * (78 if late else 52) + encodings * 140)
