"""What a stored surrogate says."""

import numpy as np

from careveil.arrays import Floats
from careveil.clinical.model_reports import Node, Surrogate, Surrogates


def tree_values(node: Node, x: Floats) -> Floats:
    if node.no is None or node.yes is None or node.above is None:
        return np.full(len(x), node.value)
    return np.where(x[:, node.column] > node.above, tree_values(node.yes, x), tree_values(node.no, x))


def linear_values(surrogate: Surrogate, x: Floats) -> Floats:
    weights = np.array([term.weight for term in surrogate.terms])
    return np.asarray(x[:, [term.column for term in surrogate.terms]] @ weights + surrogate.intercept)


def values(surrogates: Surrogates, x: Floats) -> Floats:
    """Rows x answers, each from the more faithful of its two surrogates. The rows have no missing values."""
    return np.column_stack(
        [
            linear_values(each, x) if each.linear_fidelity >= each.tree_fidelity else tree_values(each.tree, x)
            for each in surrogates.surrogates
        ]
    )
