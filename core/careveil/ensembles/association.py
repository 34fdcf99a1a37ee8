"""How a site's patients fared with and without a treatment, all else that the study knows being equal."""

import numpy as np
from scipy import special

from careveil.arrays import Floats, Indices
from careveil.clinical.advice import Association
from careveil.clinical.model_reports import MIN_SHOWN
from careveil.ensembles.calibration import COVERAGE
from careveil.features.inputs import Inputs


def associations(inputs: Inputs, x: Floats, truth: Floats, patients: Indices) -> dict[str, Association]:
    """For each yes-or-no feature that enough patients have and lack: its least-squares coefficient among all columns.

    The confidence interval is the sandwich estimate, clustered by patient. `x` has no missing values.
    """
    known = ~np.isnan(truth)
    x, truth, (names, patient) = x[known], truth[known], np.unique(patients[known], return_inverse=True)
    if len(names) < MIN_SHOWN or len(x) < 2 * len(inputs):
        return {}
    ranges = np.array([each.high - each.low for each in inputs])
    design = (x - x.mean(axis=0)) / ranges
    influence = np.linalg.pinv(design)
    differences = influence @ (truth - truth.mean())
    residuals = truth - truth.mean() - design @ differences
    found = {}
    for column, each in enumerate(inputs):
        had, lacked = (len(np.unique(patient[x[:, column] == value])) for value in (1, 0))
        if each.is_switch and each.category is None and min(had, lacked) >= MIN_SHOWN:
            variance = np.square(np.bincount(patient, influence[column] * residuals)).sum()
            reach = special.stdtrit(min(had, lacked) - 1, (1 + COVERAGE) / 2) * np.sqrt(variance)
            difference = differences[column]
            found[each.feature] = Association(
                difference=difference, low=difference - reach, high=difference + reach, patients=had
            )
    return found
