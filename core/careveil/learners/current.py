"""Starting a run from its study's current model, whose missing marks and scaling may differ from the run's."""

import numpy as np

from careveil.arrays import Floats
from careveil.federation.layout import layout_of
from careveil.learners.scaling import Scaling
from careveil.model import Affine, Model, Preprocessing
from careveil.study import Study


def same_variables(study: Study, current: Model) -> bool:
    """The model takes this study's columns and predicts its targets."""
    same_columns = current.preprocessing.names == layout_of(study).names
    return same_columns and current.study is not None and current.study.targets == study.targets


def with_every_mark(first: Affine, steps: Preprocessing) -> Floats:
    """A first layer's weights on each column, on each column's missing mark, and lastly its bias."""
    laid_out = np.zeros((len(first.bias), 2 * steps.columns + 1))
    laid_out[:, [*range(steps.columns), *(steps.columns + mark for mark in steps.marks)]] = first.weights
    laid_out[:, -1] = first.bias
    return laid_out


def on_design(laid_out: Floats, scaling: Scaling) -> tuple[Floats, Floats]:
    """From `with_every_mark` to the weights and the bias on `scaling.design`."""
    columns = len(scaling.fill)
    raw = laid_out[:, [*range(columns), *(columns + scaling.marks)]]
    return raw * scaling.scale, laid_out[:, -1] + raw @ scaling.centre
