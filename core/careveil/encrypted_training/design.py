"""From a study's rows to what a store holds, and from trained weights back to a model. All of it stays at the site."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
from scipy.linalg import block_diag

from careveil.encrypted_training.descent import Descent
from careveil.encrypted_training.shape import Shape
from careveil.encrypted_training.step import Examples, forward, signs
from careveil.errors import InputError
from careveil.features import Matrix
from careveil.federation.simulation import amended
from careveil.federation.stages import Rows, State, Total
from careveil.learners.scaling import Scaling, describing
from careveil.learners.statistics import cohort_statistics
from careveil.model import Affine, Model, Square
from careveil.model.arrays import Floats
from careveil.privacy.clipping import Patients
from careveil.study import Study

Kind = Literal["linear", "mlp"]

_KINDS: dict[str | None, Kind] = {
    **dict.fromkeys((None, "logistic", "bounded-logistic", "ridge"), "linear"),
    "mlp": "mlp",
}
_USUAL_UNITS = 16
_USUAL_PENALTY = {"linear": 1.0, "mlp": 20.0}
_USUAL_STEPS = {"linear": 30, "mlp": 40}


@dataclass(frozen=True, eq=False)
class Design:
    """Fixed when a store is begun, so that rows that are added later are filled and scaled alike."""

    study: Study
    shape: Shape
    statistics: State

    @classmethod
    def of(cls, study: Study, matrix: Matrix, kind: Kind | None = None) -> Self:
        """For the study's own learner, or else for `kind`."""
        kind = kind or _KINDS.get(study.learner.name)
        if kind is None:
            raise InputError(f"{study.learner.name} cannot be trained on ciphertexts; choose the learner linear or mlp")
        for name, target in study.targets.items():
            if target.kind not in ("binary", "continuous"):
                raise InputError(f'ciphertexts are trained for a number or a yes or no, and target "{name}" is neither')
        if not len(matrix.x):
            raise InputError(f'the site has no row with a known target for the study "{study.name}"')
        stage = describing(_exact(study), 1.0)
        first = stage.begin({})
        terms = stage.contribute(first, _rows(matrix))
        statistics = stage.update(first, {name: Total(terms[name].total(None), 0) for name in stage.parts(first)})
        columns = Scaling.of(_exact(study), statistics).columns + 1
        if kind == "linear":
            return cls(study, Shape(columns, tuple(_are_classes(study))), statistics)
        network = study.learner.network
        units, *deeper = network.hidden or (_USUAL_UNITS,)
        if deeper or units == 1 or network.activation != "square":
            raise InputError(
                "a network on ciphertexts has one hidden layer of several units, with `activation: square`"
            )
        return cls(study, Shape.of_network(columns, len(study.targets), units, len(matrix.x)), statistics)

    @property
    def kind(self) -> Kind:
        return "mlp" if self.shape.is_network else "linear"

    @cached_property
    def _scaling(self) -> Scaling:
        return Scaling.of(_exact(self.study), self.statistics)

    def examples(self, matrix: Matrix) -> Examples:
        """Standardised. A network learns a yes or no as 1 or -1, by least squares."""
        rows = _rows(matrix)
        y = self._scaling.targets(rows)
        y = np.where(_are_classes(self.study), 2 * y - 1, y) if self.shape.is_network else y
        return Examples.of(self._scaling.design_with_ones(rows), y)

    def descent(self, examples: Examples) -> Descent:
        """With the study's `penalty` and `rounds`, if they were set for this kind of learner."""
        learner = self.study.learner
        is_own = _KINDS.get(learner.name) == self.kind and learner.name != "bounded-logistic"
        penalty = learner.penalty if is_own and learner.penalty is not None else _USUAL_PENALTY[self.kind]
        return Descent(self.shape, examples, penalty, (is_own and learner.rounds) or _USUAL_STEPS[self.kind])

    def model(self, weights: Floats, examples: Examples) -> Model:
        flat = weights.reshape(-1, self.shape.columns)
        layers: list[Affine | Square] = [Affine(flat[:, :-1], flat[:, -1])]
        if self.shape.is_network:
            slopes, intercepts = self._calibration(weights, examples)
            layers += [Square(), Affine(block_diag(*np.outer(slopes, signs(self.shape))), intercepts)]
        model = replace(self._scaling.model(layers), study=self.study)
        described = cohort_statistics(_exact(self.study), self.statistics)
        return model.with_provenance(source="encrypted", learner=self.kind, results=described)

    def _calibration(self, weights: Floats, examples: Examples) -> tuple[Floats, Floats]:
        """The slope and intercept that turn a network's score for a yes or no into log-odds (Platt, 1999)."""
        from sklearn.linear_model import LogisticRegression

        scores = forward(self.shape, weights, examples.x)[1]
        slopes, intercepts = np.ones(self.shape.scores), np.zeros(self.shape.scores)
        for score in np.flatnonzero(_are_classes(self.study)):
            known = examples.counts[:, score] > 0
            fitted = LogisticRegression().fit(scores[known, score, None], examples.y[known, score])
            slopes[score], intercepts[score] = fitted.coef_.item(), fitted.intercept_.item()
        return slopes, intercepts


def _are_classes(study: Study) -> list[bool]:
    return [target.kind == "binary" for target in study.targets.values()]


def _exact(study: Study) -> Study:
    """The figures never leave the site, so they need no noise."""
    return amended(study, privacy={"epsilon": None})


def _rows(matrix: Matrix) -> Rows:
    return Rows(matrix.x, matrix.y, matrix.time, Patients(np.arange(len(matrix.x))), private=False)
