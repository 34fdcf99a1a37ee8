"""The terms of a regression: an intercept, each number, each category but its reference, and their products.

Fits work on standardised terms, and report for one unit of each feature. A row that lacks any feature is left out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike, NDArray

from careveil.arrays import Floats
from careveil.errors import InputError
from careveil.federation.layout import layout_of
from careveil.federation.stages import Rows, State
from careveil.folding import fold
from careveil.learners.stages.scaling import Scaling
from careveil.model import Affine, Square
from careveil.model.layers import Layer
from careveil.study import Category, Study

INTERCEPT = "intercept"
_MOSTLY_AT_END = 0.5
"""A mean within so many standard deviations of an end of the range."""


@dataclass(frozen=True)
class Term:
    """A number, or a category of a feature."""

    name: str
    feature: str
    column: int
    category: Category | None = None
    flipped: bool = False
    """It is 1 less the column, as the first of two categories is."""


@dataclass(frozen=True)
class Terms:
    study: Study

    def __post_init__(self) -> None:
        features, learner = self.study.features, self.study.learner
        for name, category in learner.reference.items():
            if name not in features or fold(category) not in map(fold, features[name].categories or ()):
                raise InputError(f'learner.reference: "{category}" is not a category of a feature "{name}"')
        for number, (left, right) in enumerate(learner.interactions):
            if unknown := [name for name in (left, right) if name not in features]:
                raise InputError(f'learner.interactions: there is no feature "{unknown[0]}"')
            if left == right and not features[left].range:
                raise InputError(f'learner.interactions: only a number can be paired with itself, and not "{left}"')
            if {left, right} in map(set, learner.interactions[:number]):
                raise InputError(f'learner.interactions lists "{left}" with "{right}" twice; keep one')
        if INTERCEPT in features:
            raise InputError(f'a feature is called "{INTERCEPT}", as the constant term is; rename it')

    @cached_property
    def references(self) -> dict[str, Category]:
        """The category of each feature that the others are compared with."""
        chosen = self.study.learner.reference
        return {
            name: next(it for it in feature.categories if name not in chosen or fold(it) == fold(chosen[name]))
            for name, feature in self.study.features.items()
            if feature.categories
        }

    @cached_property
    def every(self) -> list[Term]:
        """With the references."""
        found = []
        for name, feature in self.study.features.items():
            first, categories = layout_of(self.study).features.index(name), feature.categories or ()
            two = len(categories) == 2
            found += [
                Term(f"{name}={category}", name, first if two else first + at, category, flipped=two and at == 0)
                for at, category in enumerate(categories)
            ] or [Term(name, name, first)]
        return found

    @cached_property
    def levels(self) -> list[Term]:
        return [term for term in self.every if term.category is not None]

    @cached_property
    def mains(self) -> list[Term]:
        return [it for it in self.every if it.category is None or it.category != self.references[it.feature]]

    @cached_property
    def products(self) -> list[tuple[int, int]]:
        """The two factors of each interaction's terms, by their places in `names`."""
        return [
            (first, second)
            for left, right in self.study.learner.interactions
            for first, one in enumerate(self.mains, 1)
            if one.feature == left
            for second, other in enumerate(self.mains, 1)
            if other.feature == right
        ]

    @cached_property
    def names(self) -> list[str]:
        names = [INTERCEPT, *(term.name for term in self.mains)]
        return names + [f"{names[first]}:{names[second]}" for first, second in self.products]

    @cached_property
    def numbers(self) -> NDArray[np.bool_]:
        """Which terms are a number, or a product with one."""
        return self._with_products([term.category is None for term in self.mains])

    def __len__(self) -> int:
        return len(self.names)

    def values(self, x: Floats, terms: Sequence[Term]) -> Floats:
        columns = x[:, [term.column for term in terms]]
        return np.where([term.flipped for term in terms], 1 - columns, columns)

    def design(self, state: State, rows: Rows) -> Floats:
        """Rows x terms, standardised, with zeros in a row that is not complete."""
        centre, scale = self._standard(state)

        def compute() -> Floats:
            mains = np.column_stack([np.ones(len(rows.x)), (self.values(rows.x, self.mains) - centre) / scale])
            design = np.column_stack([mains, *(mains[:, first] * mains[:, second] for first, second in self.products)])
            design[np.isnan(rows.x).any(axis=1)] = 0
            return design

        return rows.keep("terms", (centre.tobytes(), scale.tobytes()), compute)

    def complete(self, state: State, rows: Rows, target: int) -> NDArray[np.bool_]:
        """Which rows have every feature, and that target."""
        return np.asarray((self.design(state, rows)[:, 0] == 1) & ~np.isnan(rows.y[:, target]))

    def lacking(self, state: State) -> list[str]:
        """The features that some rows lack."""
        return list(dict.fromkeys(term.feature for term in self.mains if state["missing"][term.column] > 1e-9))

    def in_units(self, state: State) -> Floats:
        """The triangular matrix that turns weights on `design` into coefficients for one unit of each feature."""
        centre, scale = self._standard(state)
        matrix, mains = np.eye(len(self)), np.arange(1, len(self.mains) + 1)
        matrix[0, mains], matrix[mains, mains] = -centre / scale, 1 / scale
        for place, (first, second) in enumerate(self.products, len(mains) + 1):
            (shift, slope), (other_shift, other_slope) = matrix[[0, first], first], matrix[[0, second], second]
            matrix[[0, first, place], place] = shift * other_shift, slope * other_shift, slope * other_slope
            matrix[second, place] += shift * other_slope
        return matrix

    def reaches(self, state: State) -> Floats:
        """How far apart two patients commonly are on each standardised term."""
        scales = zip(self.mains, self._standard(state)[1], strict=True)
        mains = [1.0, *(2.0 if term.category is None else 1 / scale for term, scale in scales)]
        return np.array(mains + [mains[first] * mains[second] for first, second in self.products])

    def extremes(self, state: State) -> Floats:
        """The furthest from 0 that each standardised term can be."""
        mains = [1.0, *self._to_ends(state).max(axis=0)]
        return np.array(mains + [mains[first] * mains[second] for first, second in self.products])

    def lopsided(self, state: State) -> NDArray[np.bool_]:
        """Which terms crowd one end of their range, and so must be skewed towards the other."""
        ends = self._to_ends(state)
        return self._with_products((ends.min(axis=0) < 1.3) & (ends.max(axis=0) > 5))

    def graded(self, state: State) -> NDArray[np.bool_]:
        """Which terms are numbers that take values between their ends, so that their effect can bend.

        For a yes or no that is given as a number, the standardised distances to the ends have a product of 1. Clipping
        understates a rare one's spread, so that is told by its range.
        """
        layout, (near, far) = layout_of(self.study), np.sort(self._to_ends(state), axis=0)
        is_rare_yes = ((layout.high - layout.low)[[term.column for term in self.mains]] == 1) & (near < _MOSTLY_AT_END)
        return self._with_products((near * far > 2) & ~is_rare_yes & self.numbers[1 : len(self.mains) + 1])

    def rarest(self, state: State) -> float:
        """The least share of the patients that noise leaves clear of none: in a category, in a product of two, or away
        from the end at which nearly all have a number."""
        near, far = np.sort(self._to_ends(state), axis=0)[:, self.numbers[1 : len(self.mains) + 1]]
        least = float(np.maximum(near / (near + far), 1 / (1 + far**2))[near < _MOSTLY_AT_END].min(initial=1))
        if not self.levels:
            return least
        mains = np.append(1, self.values(state["mean"][None], self.mains)[0])
        crossed = [mains[first] * mains[second] for first, second in self.products]
        shares = [*self.values(state["mean"][None], self.levels)[0], *np.array(crossed)[~self.numbers[len(mains) :]]]
        doubt = np.sqrt(state["mean_doubt"][[term.column for term in self.levels]].max())
        return float(min([least, *(share for share in shares if share > 3 * doubt)]))

    def layers(self, coefficients: Floats) -> list[Layer]:
        """From the study's columns to scores, given scores x terms in the features' own units.

        A product is a difference of two squares, so a model with interactions runs on ciphertexts too.
        """
        layout, count = layout_of(self.study), len(self.mains) + 1
        factors = np.zeros((count, len(layout.low) + 1))
        factors[0, -1] = 1
        for place, term in enumerate(self.mains, 1):
            factors[place, [term.column, -1]] = (-1, 1) if term.flipped else (1, 0)
        linear = coefficients[:, :count] @ factors
        if not self.products:
            return [Affine(linear[:, :-1], linear[:, -1])]
        firsts, seconds = map(list, zip(*self.products, strict=True))
        left, right = np.vstack([linear, factors[firsts]]), factors[[0] * len(linear) + seconds]
        largest = np.append(np.maximum(np.abs(layout.low), np.abs(layout.high)), 1)
        left_size, right_size = (np.maximum(np.abs(it) @ largest, 1e-12)[:, None] for it in (left, right))
        hidden = np.vstack([left / left_size + sign * right / right_size for sign in (1, -1)])
        weights = np.hstack([np.eye(len(linear)), coefficients[:, count:]]) * (left_size * right_size).T / 4
        return [Affine(hidden[:, :-1], hidden[:, -1]), Square(), Affine(np.hstack([weights, -weights]))]

    def _with_products(self, of_mains: ArrayLike) -> NDArray[np.bool_]:
        """For every term. A product has what either of its factors has."""
        mains = np.append(False, of_mains)
        return np.array([*mains, *(mains[first] or mains[second] for first, second in self.products)])

    def _to_ends(self, state: State) -> Floats:
        layout, (centre, scale) = layout_of(self.study), self._standard(state)
        return np.abs(self.values(np.vstack([layout.low, layout.high]), self.mains) - centre) / scale

    def _standard(self, state: State) -> tuple[Floats, Floats]:
        scaling = Scaling.of(self.study, state)
        return self.values(scaling.centre[None], self.mains)[0], scaling.scale[[term.column for term in self.mains]]
