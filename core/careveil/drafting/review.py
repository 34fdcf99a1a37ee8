"""What a table suggests that its study has overlooked."""

import numpy as np

from careveil.drafting.shapes import MIN_PATIENTS, missing_codes
from careveil.features import Matrix, columns
from careveil.study import Study


def suspected_codes(study: Study, matrix: Matrix) -> list[str]:
    """Values inside a feature's range that look like a code for "not known". `encode` tells of those outside it."""
    notes = []
    for column, values, clipped in zip(columns(study), matrix.x.T, matrix.clipped.T, strict=True):
        feature = study.features.get(column.feature)
        if not feature or not feature.range or feature.whole or feature.range == (0, 1) or feature.summary != "latest":
            continue
        values = np.where(clipped, np.nan, values)
        all_zero = (values == 0).sum() >= MIN_PATIENTS and not np.nan_to_num(values).any()
        for code in [0] if all_zero else missing_codes(values, matrix.patients):
            apart = "and none has another value" if all_zero else "far from the other values"
            notes.append(
                f'feature "{column.feature}": {(values == code).sum():,} rows have {code}, {apart}; '
                f'if that means "not known", add missing: [{code}] to the feature'
            )
    return notes
