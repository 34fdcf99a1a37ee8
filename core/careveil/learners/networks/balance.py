"""Class weights, from the classes' shares in the run's opening totals."""

import numpy as np

from careveil.arrays import Floats
from careveil.federation.stages import Rows
from careveil.learners.objective import Objective, best_constants
from careveil.learners.scaling import Scaling
from careveil.study import Study


def row_weights(study: Study, scaling: Scaling, rows: Rows) -> Floats:
    """Rows x scores: 0 where the target is unknown, and otherwise 1 or the weight of the row's class.

    The rarest class has weight 1, so no weight takes a gradient past the clipping bound.
    """
    wanted, all_shares = scaling.targets(rows), Objective(study, None).shares(scaling)
    weights = (~np.isnan(wanted)).astype(np.float64)
    for target, span in zip(study.targets.values(), scaling.layout.spans, strict=True):
        if study.learner.network.class_weights and not target.range:
            shares, truth = all_shares[span], np.nan_to_num(wanted[:, span])
            if len(shares) == 1:
                shares, truth = np.append(1 - shares, shares), np.hstack([1 - truth, truth])
            weights[:, span] *= (truth @ (shares.min() / shares))[:, None]
    return weights


def tilt(study: Study, scaling: Scaling) -> Floats:
    """What class weights add to well-calibrated scores."""
    return -best_constants(study, scaling) * study.learner.network.class_weights
