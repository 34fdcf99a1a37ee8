"""Monte Carlo dropout: how much a network's answer moves when some of its hidden units are left out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from careveil.arrays import Floats
from careveil.model import Affine, Model
from careveil.model.outputs import linked

_RATE, _PASSES = 0.1, 30


def is_network(model: Model) -> bool:
    return sum(isinstance(layer, Affine) for layer in model.layers) > 1


@dataclass(frozen=True, eq=False)
class Dropout:
    """A unit that is left out takes its mean over the `usual` rows, not 0, so the average answer stays as it is.

    The networks are not trained with dropout, so this is a measure of frailty and no posterior deviation.
    """

    model: Model
    usual: Floats

    def deviations(self, x: Floats) -> Floats:
        """Rows x answers. Every row meets the same masks, so its figure does not depend on the other rows."""
        random, rows, passes = np.random.default_rng(0), self.model.preprocessing(x), []
        for _ in range(_PASSES):
            values = rows
            for number, (layer, mean) in enumerate(zip(self.model.layers, self._means, strict=True)):
                if number and isinstance(layer, Affine):
                    values = mean + (values - mean) * (random.random(len(mean)) >= _RATE) / (1 - _RATE)
                values = layer(values)
            passes.append(linked(self.model.outputs, values))
        return np.asarray(np.std(passes, axis=0))

    @cached_property
    def limits(self) -> Floats:
        """For each answer, the deviation that 99 in 100 usual rows stay within."""
        return np.asarray(np.quantile(self.deviations(self.usual), 0.99, axis=0))

    @cached_property
    def _means(self) -> list[Floats]:
        values, means = self.model.preprocessing(self.usual), []
        for layer in self.model.layers:
            means.append(values.mean(axis=0))
            values = layer(values)
        return means
