"""`.ci/installed` runs these with the wheel, so `make test` leaves them out."""

import re

import numpy as np
import pytest

from tests.docs.pages import run_page

pytestmark = [pytest.mark.soak, pytest.mark.timeout(900)]

OWN_MODEL = """
import polars as pl
from sklearn.tree import DecisionTreeClassifier
from careveil import Model
north = pl.read_csv("north.csv")
X = north.select("age", "peak_heart_rate")
fitted = DecisionTreeClassifier(max_depth=2).fit(X, north["disease"])
open("own.model", "wb").write(Model.from_estimator(fitted, (0, 250)).to_bytes())
"""


def test_the_tutorial_and_then_hosting_a_model_in_its_cloud(tmp_path):
    output = run_page("docs/tutorial.md", tmp_path, skip=["pip install"], seconds=600)

    assert re.search(r"Pooled +0\.849 .*\nFederated +0\.849 ", output)
    clear, encrypted, from_cloud = np.array(re.findall(r"synthetic-new-\d,(.*)", output), dtype=float).reshape(3, 5)
    np.testing.assert_allclose(encrypted, clear, atol=5e-4)
    assert ((from_cloud > 0) & (from_cloud < 1)).all()
    assert "held-out patients (± is the privacy noise)" in output

    setup = f"python -c '{OWN_MODEL}'; careveil cloud serve cloud"
    # The cloud keeps the port that the tutorial's settings gave it.
    output = run_page("docs/reference/hosted-models.md", tmp_path / "practice", setup=setup, given="rows = [[0] * 9]")
    assert len(re.findall(r"synthetic-new-\d", output)) == 15
