"""The noise and sampling of a site that takes several steps of DP-SGD by itself."""

from dataclasses import dataclass

from careveil.arrays import Floats, Ints
from careveil.privacy import randomness


@dataclass(frozen=True)
class PrivateSteps:
    """What one round allows: `steps` sums of clipped patient gradients, each on its own batch and with its own noise.

    The guarantee holds if nothing else from the data shapes the steps. In particular a step must not be divided by
    the true size of its batch or of the site.
    """

    steps: int
    sampling_rate: float
    noise_multiplier: float

    def batches(self, patients: int) -> tuple[Ints, Ints]:
        """`members` and `starts`: step `i` samples the patients `members[starts[i]:starts[i + 1]]`."""
        return randomness.poisson_batches(patients, self.sampling_rate, self.steps)

    def noise(self, parameters: int, clip: float) -> Floats:
        """One row for each step, to add to its sum of gradients clipped to `clip`."""
        return randomness.gaussian((self.steps, parameters)) * (self.noise_multiplier * clip)
