import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from careveil.learners.trees.cells import Cells, Histograms
from careveil.privacy.clipping import Patients, clipped_sum

CUTS = np.array([[0.0, 1.0], [0.5, np.inf]])


@given(st.integers(0, 2**32), st.integers(0, 30), st.integers(1, 4), st.booleans())
def test_histograms_equal_a_sum_row_by_row_and_respect_the_bound(seed, count, visits, broken):
    random = np.random.default_rng(seed)
    x, values = random.choice([-1, 0, 0.5, 1, 2, np.nan], (count, 2)), random.normal(size=(count, 2))
    members, patients = np.flatnonzero(random.random(count) < 0.5), Patients(np.arange(count) // visits)
    each = np.zeros((len(patients), 2, 2, 4, 2))
    for row, column in np.ndindex(x.shape):
        place = 3 if np.isnan(x[row, column]) else sum(x[row, column] > cut for cut in CUTS[column])
        each[row // visits, : 1 + (row in members), column, place] += values[row]
    each = each.reshape(len(patients), 32)
    terms = Histograms(Cells(x, CUTS), [(values, None), (values, members)])
    assert (terms.norms(patients) >= np.linalg.norm(each, axis=1) - 1e-12).all()
    if broken and count:
        values[0], each[0] = np.inf, 0
    assert clipped_sum(terms, patients, None)[0] == pytest.approx(each.sum(axis=0))
    if visits == 1:
        clipped = each / np.maximum(np.linalg.norm(each, axis=1, keepdims=True), 1)
        assert clipped_sum(terms, patients, 1.0)[0] == pytest.approx(clipped.sum(axis=0))
