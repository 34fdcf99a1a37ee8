"""How a study is trained, and what it may reveal."""

from typing import Literal

from pydantic import Field

from careveil.study.section import Section


class Learner(Section):
    """The kind of model and its settings."""

    name: Literal["logistic", "ridge"] | None = None
    """Left out: logistic for classes, ridge for numbers."""


class Privacy(Section):
    """What the study may reveal about any one patient."""

    epsilon: float | None = Field(default=3.0, gt=0)
    """The differential privacy budget of one run. `none` turns it off, which each site must approve."""
    delta: float = Field(default=1e-6, gt=0, lt=1)
    aggregation: Literal["masked", "ckks", "threshold"] = "masked"
    colluders: int = Field(default=1, ge=0)
    """How many sites may pool what they know with the cloud."""
    min_sites: int = Field(default=2, ge=1)
    """A run stops when fewer sites remain."""
