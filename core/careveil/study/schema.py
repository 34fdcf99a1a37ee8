"""The study file: who is studied, from what, to predict what."""

import hashlib
from typing import Literal

from pydantic import Field

from careveil.study.section import Section
from careveil.study.training import Learner, Privacy

Category = str | int | float


class Variable(Section):
    """A number within a public range, or one of a list of categories, read from a table or made from facts."""

    label: str | None = None
    """What clinicians call it."""
    unit: str | None = None
    range: tuple[float, float] | None = None
    """Values are clipped to it."""
    categories: tuple[Category, ...] | None = None
    column: str | None = None
    """The table column, if it is not the variable's own name."""
    missing: tuple[Category, ...] = ()
    """Values that mean "not known"."""
    concept: str | None = None
    """The kind of fact that it is made from."""


class Feature(Variable):
    """Something known on the index date."""

    summary: Literal["latest", "mean", "change", "count", "ever", "age"] = "latest"
    within_days: int | None = Field(default=None, gt=0)
    """How far before the index date facts count."""


class Target(Variable):
    """Something to predict. It has `range` (a number), `categories` (a class), or `above` or `below` (yes or no)."""

    positive: Category | None = None
    """Of two categories, the one whose probability is predicted. Left out: the last in sort order."""
    above: float | None = None
    below: float | None = None
    horizon_days: int | None = Field(default=None, gt=0)
    """How long after the index date it is measured."""

    @property
    def kind(self) -> Literal["binary", "multiclass", "continuous"]:
        if self.above is not None or self.below is not None:
            return "binary"
        if self.categories is None:
            return "continuous"
        return "binary" if len(self.categories) == 2 else "multiclass"


class Cohort(Section):
    """Whose data is used."""

    id: str | None = None
    """In a table, the column that tells patients apart."""
    conditions: tuple[str, ...] = ()
    """With facts, a patient is in the cohort from the first of any of these concepts."""
    index: str | None = None
    """With facts, each date of this concept gives one row."""


class Study(Section):
    """Everything that sites need to train and use one model. It holds no code and no patient data."""

    version: Literal[1] = 1
    name: str = Field(pattern=r"^[a-z0-9][a-z0-9_-]{0,62}$")
    title: str | None = None
    description: str | None = None
    reviewed: bool = False
    """Someone has checked that the ranges and categories reveal nothing about any patient."""
    cohort: Cohort = Cohort()
    features: dict[str, Feature] = Field(min_length=1)
    targets: dict[str, Target] = Field(min_length=1)
    learner: Learner = Learner()
    privacy: Privacy = Privacy()

    @property
    def digest(self) -> str:
        """Names this very study: any change gives another digest."""
        return hashlib.sha256(self.model_dump_json(exclude_defaults=True).encode()).hexdigest()
