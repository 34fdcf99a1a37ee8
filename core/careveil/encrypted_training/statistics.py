"""The figures by which a store's rows are filled and scaled.

They outlive an erasure, and exact ones would then give the erased row away, as their difference from those of the
remaining rows. So they are rounded to steps larger than one row moves them. Scaling need not be exact.
"""

import numpy as np

from careveil.arrays import Floats
from careveil.federation.layout import layout_of
from careveil.federation.stages import Rows, State, Total
from careveil.learners.moments import describing
from careveil.study import Study

_STEPS_TO_A_DEVIATION = 8
_MIN_STEP = 4
"""Times the most that one row can move a mean."""


def rounded_statistics(study: Study, rows: Rows) -> State:
    """What the opening stage of a study without noise finds. An outlier can still show in a number's variance."""
    stage = describing(study, 1.0)
    first = stage.begin({})
    terms = stage.contribute(first, rows)
    exact = stage.update(first, {name: Total(terms[name].total(None), 0) for name in stage.parts(first)})

    layout = layout_of(study)
    ends = np.repeat([target.range or (0.0, 1.0) for target in layout.targets.values()], layout.widths, axis=0)
    low, high = np.append(layout.low, ends[:, 0]), np.append(layout.high, ends[:, 1])
    is_category = np.append(layout.indicator, ~layout.is_number)
    least = _MIN_STEP / np.maximum(len(rows.x) * (1 - exact["missing"]), _MIN_STEP)
    varies = is_category | (exact["variance"] > (1e-5 * (high - low)) ** 2)
    variance = np.where(varies, _power_of_two(np.maximum(exact["variance"], least / 4 * is_category)), 0)
    step = _power_of_two(np.maximum(np.sqrt(variance) / _STEPS_TO_A_DEVIATION, least * (high - low)))
    mean = np.where(varies, np.clip(np.rint(exact["mean"] / step) * step, low, high), exact["mean"])
    return first | {
        "patients": exact["patients"],
        "mean": mean,
        "mean_doubt": np.zeros(len(mean)),
        "variance": variance,
        "missing": _rounded_shares(exact["missing"], len(rows.x)),
    }


def _rounded_shares(shares: Floats, rows: int) -> Floats:
    """None and all stay so, and no other share becomes either."""
    step = min(float(_power_of_two(np.array(max(_MIN_STEP / rows, 1 / 64)))), 0.5)
    return np.where((shares > 0) & (shares < 1), np.clip(np.rint(shares / step) * step, step, 1 - step), shares)


def _power_of_two(values: Floats) -> Floats:
    """The nearest."""
    return np.asarray(np.exp2(np.rint(np.log2(np.maximum(values, 1e-300)))))
