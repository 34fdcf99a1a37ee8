"""A layer's weights in the form that evaluation multiplies by."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from careveil.he.plan import Plan
from careveil.he.ring import Ciphertext, Plaintext
from careveil.he.tiling import Tiling
from careveil.model import Affine
from careveil.model.arrays import Floats, Indices

MOST_ENCODED_BYTES = 1 << 30
"""What one circuit keeps of encoded weights. Any beyond that are encoded again for each block."""

Schedule = list[list[list[tuple[int, int, int]]]]
"""For each output and each giant step, the products to add up, as (input, baby step, diagonal)."""


def relinearises_late(tiling: Tiling, encrypted_weights: bool) -> bool:
    """Whether it is cheaper to relinearise the layer's sums than its inputs, which must then not be rotated."""
    return not encrypted_weights and tiling.baby == 1 and tiling.outputs * tiling.giant < tiling.inputs


class ClearWeights:
    """The diagonals that are not zero. Each is encoded when it is first used."""

    def __init__(self, plan: Plan, index: int, affine: Affine) -> None:
        self._plan, self._tiling, self._level = plan, plan.stages[index].tiling, plan.levels[index]
        self._numbers, self._lanes = self._tiling.cut(affine.weights)
        self._bias = self._tiling.spread(affine.bias) * (1 + 1j if plan.paired else 1)
        self.schedule = _schedule(self._tiling, self._numbers)
        # A diagonal that is one number needs no transform, and is quicker to encode than to fetch from memory.
        least, most = (
            (extreme(axis=1).toarray().ravel() for extreme in (self._lanes.min, self._lanes.max))
            if len(self._numbers)
            else (np.zeros(0),) * 2
        )
        self._constants: dict[int, float] = {int(at): float(least[at]) for at in np.flatnonzero(least == most)}
        size = 8 * plan.degree * self._level
        self._room = MOST_ENCODED_BYTES // len(plan.stages) // size
        self._encoded: dict[int, Plaintext] = {}
        self.memory = size * min(self._room, len(self._numbers) - len(self._constants) + len(self._bias))

    def diagonal(self, index: int) -> Plaintext | None:
        """None if it is so small that it encodes as zero, which SEAL refuses to multiply by."""
        if (constant := self._constants.get(index)) is not None:
            return self._plan.ring.encode(constant, self._level) if abs(constant) >= 1 else None
        if index in self._encoded:
            return self._encoded[index]
        plain = self._encode(self._row(index))
        return self._keep(index, None if plain.is_zero() else plain)

    def bias(self, output: int) -> Plaintext:
        if ~output in self._encoded:
            return self._encoded[~output]
        return self._keep(~output, self._encode(self._bias[output]))

    def every_plaintext(self) -> Iterator[Plaintext]:
        """All diagonals and then the biases. The zero ones are among them, so their number says nothing."""
        stored = {number: index for index, number in enumerate(self._numbers.tolist())}
        for number in range(self._tiling.products):
            yield self._encode(self._row(stored[number]) if number in stored else np.zeros(1))
        yield from map(self._encode, self._bias)

    def _row(self, index: int) -> Floats:
        entries = slice(*self._lanes.indptr[index : index + 2])
        lanes = np.zeros(self._tiling.period)
        lanes[self._lanes.indices[entries]] = self._lanes.data[entries]
        return lanes

    def _encode(self, lanes: Any) -> Plaintext:
        if len(lanes) == 1 and np.isrealobj(lanes):
            return self._plan.ring.encode(float(lanes[0]), self._level)
        return self._plan.ring.encode(np.repeat(lanes, self._plan.interleave), self._level)

    def _keep(self, index: int, plain: Plaintext) -> Plaintext:
        if len(self._encoded) < self._room:
            self._encoded[index] = plain
        return plain


class EncryptedWeights:
    """Ciphertexts in the order of `ClearWeights.every_plaintext`."""

    def __init__(self, tiling: Tiling, ciphertexts: Sequence[Ciphertext]) -> None:
        self._ciphertexts, self._products = ciphertexts, tiling.products
        self.schedule = _schedule(tiling, np.arange(tiling.products))
        self.memory = sum(16 * cipher.poly_modulus_degree() * cipher.coeff_modulus_size() for cipher in ciphertexts)

    def diagonal(self, index: int) -> Ciphertext:
        return self._ciphertexts[index]

    def bias(self, output: int) -> Ciphertext:
        return self._ciphertexts[self._products + output]


def _schedule(tiling: Tiling, numbers: Indices) -> Schedule:
    schedule: Schedule = [[[] for _ in range(tiling.giant)] for _ in range(tiling.outputs)]
    places = np.unravel_index(numbers, (tiling.outputs, tiling.giant, tiling.baby, tiling.chunk_inputs))
    for index, (output, giant, baby, source) in enumerate(zip(*(place.tolist() for place in places), strict=True)):
        schedule[output][giant].append((output // tiling.chunk_outputs * tiling.chunk_inputs + source, baby, index))
    return schedule
