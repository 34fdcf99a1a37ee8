"""The layers of a convolutional network over stretches of one input."""

import math
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np

from careveil import model
from careveil.arrays import Floats
from careveil.learners.networks.layers import Dense, Tensor


@dataclass(frozen=True)
class Convolution:
    """From one channel of `inputs` positions to `channels`. It is one `Dense` layer, applied to every window."""

    inputs: int
    kernel: int
    stride: int
    channels: int

    @property
    def positions(self) -> int:
        return (self.inputs - self.kernel) // self.stride + 1

    @property
    def outputs(self) -> int:
        return self.channels * self.positions

    @property
    def size(self) -> int:
        return self._dense.size

    @property
    def _dense(self) -> Dense:
        return Dense(self.kernel, self.channels)

    def initial(self, generator: np.random.Generator) -> Floats:
        """As PyTorch draws them."""
        return generator.uniform(-1, 1, self.size) / math.sqrt(self.kernel)

    def forward(self, tf: Any, parameters: Tensor, x: Tensor) -> Tensor:
        windows = tf.reshape(self._windows(tf, x), (self.kernel, -1))
        return tf.reshape(self._dense.forward(tf, parameters, windows), (self.outputs, -1))

    def gradient(self, tf: Any, x: Tensor, slope: Tensor) -> Tensor:
        windows = tf.reshape(self._windows(tf, x), (self.kernel, -1))
        return self._dense.gradient(tf, windows, tf.reshape(slope, (self.channels, -1)))

    def squared_norms(self, tf: Any, x: Tensor, slope: Tensor) -> Tensor:
        slope = tf.reshape(slope, (self.channels, self.positions, -1))
        kernels = tf.einsum("cpb,kpb->bck", slope, self._windows(tf, x))
        return tf.reduce_sum(kernels**2, (1, 2)) + tf.reduce_sum(tf.reduce_sum(slope, 1) ** 2, 0)

    def lower(self, parameters: Floats) -> model.Affine:
        return model.convolution(*self._dense.unpack(parameters), length=self.inputs, stride=self.stride)

    def _windows(self, tf: Any, x: Tensor) -> Tensor:
        """Taps x positions x batch."""
        return tf.gather(x, np.arange(self.kernel)[:, None] + self.stride * np.arange(self.positions))


@dataclass(frozen=True)
class SideBySide:
    """Branches that each read their own stretch of the input, in order, with their outputs joined."""

    branches: tuple[Convolution, ...]

    @property
    def size(self) -> int:
        return sum(branch.size for branch in self.branches)

    @property
    def outputs(self) -> int:
        return sum(branch.outputs for branch in self.branches)

    def initial(self, generator: np.random.Generator) -> Floats:
        return np.concatenate([branch.initial(generator) for branch in self.branches])

    def forward(self, tf: Any, parameters: Tensor, x: Tensor) -> Tensor:
        shares = self._shares(size=parameters, inputs=x)
        return tf.concat([branch.forward(tf, *own) for branch, *own in shares], 0)

    def gradient(self, tf: Any, x: Tensor, slope: Tensor) -> Tensor:
        return tf.concat([branch.gradient(tf, *own) for branch, *own in self._shares(inputs=x, outputs=slope)], 0)

    def squared_norms(self, tf: Any, x: Tensor, slope: Tensor) -> Tensor:
        return tf.add_n([branch.squared_norms(tf, *own) for branch, *own in self._shares(inputs=x, outputs=slope)])

    def lower(self, parameters: Floats) -> model.Affine:
        return model.side_by_side(*(branch.lower(own) for branch, own in self._shares(size=parameters)))

    def _shares(self, **wholes: Tensor) -> list[tuple[Any, ...]]:
        """Each branch, with its stretch of each whole. A whole's name is the attribute that gives the lengths."""
        parts = []
        for name, whole in wholes.items():
            lengths = [getattr(branch, name) for branch in self.branches]
            parts.append([whole[end - length : end] for length, end in zip(lengths, accumulate(lengths), strict=True)])
        return list(zip(self.branches, *parts, strict=True))
