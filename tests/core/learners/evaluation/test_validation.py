import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from careveil.features import encode
from careveil.federation import Participant
from careveil.learners.evaluation.judging import exact_figures, row_figures
from testbed.runs import TARGETS, answers, cohort, dealt, finished, steps, study_of

KINDS = study_of(*TARGETS).targets


@given(st.integers(0, 2**32), st.integers(1, 3))
def test_yes_or_no_figures_are_scikit_learns(seed, decimals):
    random = np.random.default_rng(seed)
    risks = np.append(random.random(40).round(decimals), [0.9, 0.2])
    y = np.append(random.random(40) < risks[:40], [1, 0]).astype(float)
    expected = {
        "auc": metrics.roc_auc_score(y, risks),
        "average_precision": metrics.average_precision_score(y, risks),
        "accuracy": metrics.accuracy_score(y, risks > 0.5),
        "f1": metrics.f1_score(y, risks > 0.5),
        "sensitivity": metrics.recall_score(y, risks > 0.5),
        "specificity": metrics.recall_score(y, risks > 0.5, pos_label=0),
        "precision": metrics.precision_score(y, risks > 0.5),
        "brier": metrics.brier_score_loss(y, risks),
    }
    found = row_figures(KINDS["ill"], y, risks[:, None])
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_calibration_by_hand():
    found = row_figures(KINDS["ill"], np.array([0.0, 1, 1, 1]), np.array([[0.11], [0.13], [0.9], [1.0]]))
    assert found["calibration"] == [
        pytest.approx({"predicted": 0.12, "observed": 0.5, "share": 0.5}),
        pytest.approx({"predicted": 0.95, "observed": 1, "share": 0.5}),
    ]
    assert found["calibration_error"] == pytest.approx((0.38 + 0.05) / 2)


def test_class_and_number_figures_are_scikit_learns():
    random = np.random.default_rng(0)
    y, chances = random.integers(0, 3, 200), random.dirichlet([1, 1, 1], 200)
    found, guesses = row_figures(KINDS["grade"], y.astype(float), chances), chances.argmax(axis=1)
    assert [found[name] for name in ("precision", "sensitivity", "f1")] == pytest.approx(
        metrics.precision_recall_fscore_support(y, guesses, average="macro")[:3]
    )
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(y, chances, multi_class="ovr"))
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(y, guesses))
    values = random.normal(1e6, 3, 200)
    predictions = values + random.normal(1, 2, 200)
    assert row_figures(KINDS["later"], values, predictions[:, None]) == pytest.approx(
        {
            "mae": metrics.mean_absolute_error(values, predictions),
            "mse": metrics.mean_squared_error(values, predictions),
            "r2": metrics.r2_score(values, predictions),
            "correlation": np.corrcoef(values, predictions)[0, 1],
        }
    )


def test_a_figure_that_the_data_cannot_give_is_none():
    assert row_figures(KINDS["ill"], np.ones(3), np.full((3, 1), 0.7))["auc"] is None
    assert row_figures(KINDS["later"], np.zeros(0), np.zeros((0, 1)))["mae"] is None


@pytest.mark.parametrize(("epsilon", "within"), [(None, 0.01), (3, 0.05)])
def test_the_coordinators_figures_follow_the_exact_ones(epsilon, within):
    study, frame = study_of(*TARGETS, epsilon=epsilon, holdout=0.4), cohort(30_000)
    last, matrix = finished(dealt(study, frame)), encode(study, frame)
    everyone = Participant(last.plan, matrix, held_out=matrix.patients // 3 % 100 < 40)
    exact = exact_figures(last.model(), everyone.held_out, everyone.training)
    summed = json.loads(json.dumps(last.results(), allow_nan=False))["validation"]
    for target in TARGETS:
        for side in ("model", "dummy"):
            for name, value in exact[target][side].items():
                if isinstance(value, float):
                    assert summed[target][side][name] == pytest.approx(value, abs=within, rel=2 * within), (
                        target,
                        side,
                        name,
                    )
    assert exact["ill"]["dummy"]["auc"] == 0.5 < exact["ill"]["model"]["auc"]
    assert exact["later"]["dummy"]["mae"] > 3 * exact["later"]["model"]["mae"]


def test_the_stated_noise_is_how_much_private_figures_vary():
    sites = dealt(study_of("ill", "later", holdout=0.4), cohort(2000))
    asked = next(each for each in steps(sites) if each.stage == "validation")
    runs = []
    for _ in range(40):
        once = asked.advance(sum(answers(sites, asked)), 3)
        runs.append(once.advance(sum(answers(sites, once)), 3).results()["validation"])
    for target, figure in [("ill", "auc"), ("ill", "sensitivity"), ("later", "mae")]:
        stated = np.mean([run[target]["noise"][figure] for run in runs])
        assert np.std([run[target]["model"][figure] for run in runs]) == pytest.approx(stated, rel=0.35)
