"""The settings of boosted trees and of networks."""

from typing import Annotated, Literal

from pydantic import Field

from careveil.study.section import Section


class Trees(Section):
    """Gradient-boosted trees."""

    count: int = Field(default=100, ge=1, le=1000)
    """Trees for each score: one score for a number or a yes or no, and one a class for more."""
    depth: int = Field(default=3, ge=1, le=8)
    learning_rate: float | None = Field(default=None, gt=0, le=1)
    """Left out: 0.1, or 0.3 under differential privacy."""
    bins: int = Field(default=64, ge=2, le=256)
    """The most bins for a feature, without differential privacy."""


class Network(Section):
    """A network, trained by federated averaging with Adam at the sites."""

    hidden: tuple[Annotated[int, Field(ge=1, le=1024)], ...] | None = Field(default=None, max_length=10)
    """The units in each hidden layer. Left out: one layer of 16, or four for each score if that is more. `[]` gives a
    linear model that is trained as a network is."""
    activation: Literal["square", "relu"] = "square"
    """`square` can be served encrypted. `relu` is followed by layer norm, and is served only in the clear."""
    mode: Literal["semi-concurrent", "incremental"] = "semi-concurrent"
    """In each round the sites train at once and are averaged, or train one after another."""
    learning_rate: float | None = Field(default=None, gt=0, le=1)
    """It falls along a cosine from round to round. Left out: chosen to suit the patients, columns and layers."""
    class_weights: bool = False
    """Makes each class count equally. Rare classes are then found more often, and probabilities overstate them."""
    weight_decay: float | None = Field(default=None, ge=0, le=1)
    """Without differential privacy, this times each parameter is added to its gradient, in place of `penalty`."""
    channels: int = Field(default=16, ge=1, le=64)
    """Of each convolution in `oghe`."""
    kernel: int = Field(default=16, ge=1, le=256)
    """The neighbouring genes that a channel of `oghe` reads at a time."""
    stride: int = Field(default=8, ge=1, le=256)
    """How many genes lie from one such window to the next."""
    dropout: float = Field(default=0.5, ge=0, le=0.9)
    """Each channel's chance of being left out for a patient in a step of `oghe`, without differential privacy."""
    epochs: int | None = Field(default=None, ge=1, le=1000)
    """Passes over a site's rows in a round, without differential privacy. Left out: 1, or more in a small study."""
    batch_size: int | None = Field(default=None, ge=1, le=1_000_000)
    """Rows in a step, without differential privacy. Left out: 32 to 256, by the number of rows."""
    steps: int = Field(default=10, ge=1, le=100_000)
    """Steps of DP-SGD at a site in a round, under differential privacy."""
    sampling_rate: float = Field(default=0.1, ge=1e-5, le=1)
    """Each patient's chance of being in a step of DP-SGD."""
    clip: float | None = Field(default=None, ge=1e-3, le=1e3)
    """The longest that a patient's gradient may be in DP-SGD. Left out: chosen from the noised number of patients."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    """For the first weights and the order of rows. It never reaches the noise or the sampling of DP-SGD."""
