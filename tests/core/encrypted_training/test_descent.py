"""The site's mathematics against scikit-learn. Gradients are in the clear here, and rounded as decrypted ones are."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, r2_score, roc_auc_score

from careveil.encrypted_training.descent import Descent
from careveil.encrypted_training.design import Design
from careveil.encrypted_training.scales import grid_of
from careveil.encrypted_training.shape import Shape
from careveil.encrypted_training.step import Examples, forward
from careveil.errors import InputError, RefusedError
from careveil.features import encode
from careveil.federation.simulation import amended
from careveil.study import parse_study
from tests.core.learners.public_cohorts import heart, pooled

STUDY = parse_study("""
name: synthetic
features: {a: {range: [-5, 5]}, b: {range: [0, 200]}, c: {range: [-5, 5]}}
targets: {score: {range: [-100, 100]}, event: {categories: [0, 1]}}
""")


def rounded(examples):
    return lambda step: np.rint(step.gradient(examples) / (grid := grid_of(step, examples))) * grid


def trained(study, matrix, kind=None):
    design = Design.of(study, matrix, kind)
    examples = design.examples(matrix)
    return design.model(design.descent(examples).run(rounded(examples))["weights"], examples)


def synthetic(seed, rows=1500, curved=False):
    random = np.random.default_rng(seed)
    a, b, c = random.normal(size=(3, rows))
    signal = a * b + c / 2 if curved else a - b / 2
    columns = {
        "a": a,
        "b": 100 + 20 * b,
        "c": np.where(random.random(rows) < 0.1, np.nan, c),
        "score": np.where(random.random(rows) < 0.2, np.nan, 10 * signal + random.normal(size=rows)),
        "event": (random.random(rows) < special.expit(signal * (3 if curved else 1) - 1)).astype(int),
    }
    return encode(STUDY, pl.DataFrame(columns).fill_nan(None))


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 10_000))
def test_linear_and_logistic_regression_are_scikit_learns(seed):
    matrix = synthetic(seed)
    known = ~np.isnan(matrix.y[:, 0])

    found = trained(STUDY, matrix).predict(matrix.x)

    ridge = pooled(Ridge()).fit(matrix.x[known], matrix.y[known, 0])
    np.testing.assert_allclose(found[:, 0], ridge.predict(matrix.x), atol=0.1)
    logistic = pooled(LogisticRegression()).fit(matrix.x, matrix.y[:, 1])
    np.testing.assert_allclose(found[:, 1], logistic.predict_proba(matrix.x)[:, 1], atol=0.02)


def test_heart_disease_is_learnt_as_well_as_in_the_clear():
    study, matrix, _ = heart()
    y, reference = matrix.y[:, 0], pooled(LogisticRegression()).fit(matrix.x, matrix.y[:, 0]).predict_proba(matrix.x)

    found = trained(study, matrix).predict(matrix.x)[:, 0]

    assert roc_auc_score(y, found) == pytest.approx(roc_auc_score(y, reference[:, 1]), abs=0.002)
    assert log_loss(y, found) == pytest.approx(log_loss(y, reference), abs=0.003)


def test_a_network_learns_what_no_linear_model_can():
    matrix, fresh = synthetic(0, curved=True), synthetic(1, curved=True)
    known = ~np.isnan(fresh.y[:, 0])

    network, linear = (trained(STUDY, matrix, kind).predict(fresh.x) for kind in ("mlp", "linear"))

    assert r2_score(fresh.y[known, 0], network[known, 0]) > 0.9 > 0.3 > r2_score(fresh.y[known, 0], linear[known, 0])
    assert log_loss(fresh.y[:, 1], network[:, 1]) < log_loss(fresh.y[:, 1], linear[:, 1]) - 0.1
    assert network[:, 1].mean() == pytest.approx(fresh.y[:, 1].mean(), abs=0.03)


def skewed(strength, rows=8000):
    random = np.random.default_rng(0)
    x = np.exp(random.normal(size=(rows, 4)))
    x = np.column_stack([(x - x.mean(axis=0)) / x.std(axis=0), np.ones(rows)])
    return Examples.of(x, 1.0 * (random.random((rows, 1)) < special.expit(strength * (x[:, :1] - x[:, 1:2]))))


def test_the_cubic_is_only_evaluated_where_it_was_fitted():
    examples, steps = skewed(0.3), []
    descent = Descent(Shape(5, (True,)), examples, 1, 30)

    descent.run(lambda step: steps.append(step) or step.gradient(examples))

    assert len(steps) > 2
    assert all(np.abs(forward(step.shape, step.weights, examples.x)[1]).max() <= 1 + 1e-9 for step in steps)


def test_scores_too_wide_for_the_cubic_stop_the_run_and_a_penalty_mends_that():
    examples = skewed(8)
    with pytest.raises(RefusedError, match=r"spread too widely.*raise learner\.penalty"):
        Descent(Shape(5, (True,)), examples, 1, 30).run(rounded(examples))
    assert Descent(Shape(5, (True,)), examples, 5000, 30).run(rounded(examples))["weights"][0, 0, 0] > 0


@pytest.mark.parametrize("kind", ["linear", "mlp"])
def test_gradients_from_other_rows_give_no_model(kind):
    design = Design.of(STUDY, synthetic(0), kind)
    with pytest.raises(RefusedError, match="not that of the site's rows"):
        design.descent(design.examples(synthetic(0))).run(rounded(design.examples(synthetic(1))))


def test_too_few_rounds_give_no_model():
    study, matrix, _ = heart()
    with pytest.raises(RefusedError, match=r"raise learner\.rounds"):
        trained(amended(STUDY, learner={"rounds": 1}), synthetic(0, rows=20_000))
    assert trained(amended(study, learner={"rounds": 10}), matrix).study.name == study.name


def test_a_target_that_never_varies_stops_the_run():
    examples = Examples.of(np.ones((5, 2)), np.ones((5, 1)))
    with pytest.raises(RefusedError, match="nothing to learn"):
        Descent(Shape(2, (True,)), examples, 1, 30).start()


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"learner": {"name": "trees"}}, "trees cannot be trained"),
        ({"learner": {"name": "mlp", "network": {"hidden": [8, 8]}}}, "one hidden layer"),
        ({"learner": {"name": "mlp", "network": {"hidden": [12]}}}, "2, 4, 8"),
        ({"learner": {"name": "mlp", "network": {"activation": "relu"}}}, "square"),
        ({"targets": {"event": {"categories": [0, 1, 2]}}}, '"event" is neither'),
    ],
)
def test_what_cannot_be_trained_is_refused_with_the_reason(changes, why):
    with pytest.raises(InputError, match=why):
        Design.of(amended(STUDY, **changes), synthetic(0))
