"""What a cohort cannot show: censored outcomes, times past follow-up, and columns that nobody has. All is synthetic."""

import numpy as np
import polars as pl
import pytest
from lifelines import KaplanMeierFitter

import careveil
from careveil.api.report.findings import RunFindings
from careveil.encrypted_training.design import without_censored
from careveil.errors import InputError
from careveil.features import encode
from careveil.features.answers import outcomes_of
from careveil.questionnaires.instrument import scales
from careveil.study import Study, read_study

X = {"x": {"range": [-4, 4]}}
WITHIN = {"targets": {"dead": {"time_column": "days"}}, "horizon_days": 1500}


def cohort(count):
    random = np.random.default_rng(2)
    x, lost = random.normal(size=count), random.uniform(1, 2500, count)
    event = random.exponential(2500 * np.exp(-x))
    made = {"x": x, "dead": (event < lost) * 1, "days": np.ceil(np.minimum(event, lost))}
    return pl.DataFrame(made | {"arm": random.choice(["a", "b"], count)})


def run(frame, *, learner=None, epsilon=3, holdout=0, features=X, **sections):
    study = Study(name="s", features=features, **sections)
    sites = [frame[start::3] for start in range(3)]
    return careveil.simulate(study, sites, learner=learner, epsilon=epsilon, holdout=holdout, tell=lambda line: None)


def risk_by(days, frame):
    return 1 - KaplanMeierFitter().fit(frame["days"].to_numpy(), frame["dead"].to_numpy()).predict(days)


@pytest.mark.parametrize("epsilon", [3, "none"])
@pytest.mark.parametrize("learner", ["logistic", "trees", "statistics"])
def test_the_risk_within_a_horizon_is_kaplan_meier_s(learner, epsilon):
    frame = cohort(6000)
    made = careveil.predict(run(frame, learner=learner, epsilon=epsilon, **WITHIN).model, frame)
    # The rows with a known outcome alone give 0.64.
    assert made["prediction"].mean() == pytest.approx(risk_by(1500, frame), abs=0.03)


def test_held_out_figures_and_a_site_s_own_models_are_weighted_for_censoring():
    frame = cohort(6000)
    found = run(frame, epsilon="none", holdout=0.5, **WITHIN)
    for figures in (found.exact["dead"], found.results["validation"]["dead"]):
        assert figures["model"]["calibration_error"] < 0.06
    study = found.model.study
    outcomes = outcomes_of(study, matrix := encode(study, frame))
    known = ~np.isnan(outcomes.truth)
    assert np.average(outcomes.truth[known], weights=outcomes.weight[known]) == pytest.approx(risk_by(1500, frame))
    with pytest.raises(InputError, match="leave follow-up before the horizon"):
        without_censored(study, matrix)


@pytest.mark.parametrize("epsilon", [3, "none"])
@pytest.mark.parametrize("learner", ["hazard", "ridge", "kaplan-meier"])
def test_no_risk_is_given_past_all_follow_up(learner, epsilon):
    frame, targets = cohort(1500), {"dead": {"time_column": "days", "times": [365, 3650]}}
    made = careveil.predict(run(frame, learner=learner, epsilon=epsilon, holdout=0.2, targets=targets).model, frame)
    assert (made["prediction_dead_by_365"].null_count(), made["prediction_dead_by_3650"].null_count()) == (0, 1500)


@pytest.mark.parametrize(("epsilon", "count", "way"), [(3, 24, "--epsilon none"), ("none", 9, "it takes 10")])
def test_a_tiny_cohort_gives_no_prediction_and_is_told_why(epsilon, count, way):
    frame, told, study = cohort(count), [], Study(name="s", features=X, targets={"dead": {"categories": [0, 1]}})
    model = careveil.simulate(study, [frame], epsilon=epsilon, tell=told.append).model
    assert any("too few patients to train a model" in line and way in line for line in told)
    assert careveil.predict(model, frame)["prediction"].null_count() == count


@pytest.mark.parametrize("absent", [1, 12])
@pytest.mark.parametrize(("learner", "epsilon"), [("logistic", 3), ("trees", 3), ("logistic", "none")])
def test_a_feature_or_a_category_that_nobody_had_moves_no_prediction(learner, epsilon, absent):
    names = [f"lab{number}" for number in range(absent)]
    features = X | {"arm": {"categories": ["a", "b", "c", "d"]}} | {name: {"range": [0, 10]} for name in names}
    frame = cohort(1500).with_columns(pl.lit(None, pl.Float64).alias(name) for name in names)
    model = run(
        frame, learner=learner, epsilon=epsilon, features=features, targets={"dead": {"categories": [0, 1]}}
    ).model

    def risks(arm, lab):
        later = frame[:50].with_columns(pl.lit(arm).alias("arm"), *(pl.lit(lab, pl.Float64).alias(it) for it in names))
        return careveil.predict(model, later, tell=lambda line: None)["prediction"].to_list()

    assert risks("c", None) == risks("d", 10) == risks("d", 0)
    assert np.std(risks("a", 3)) > 0.05


@pytest.mark.parametrize("rare", [{"summary": "ever"}, {"summary": "count", "range": [0, 2]}], ids=["ever", "count"])
@pytest.mark.parametrize(("learner", "epsilon"), [("logistic", 3), ("trees", 3), ("logistic", "none")])
def test_a_treatment_that_nobody_had_moves_no_prediction(learner, epsilon, rare):
    first = cohort(3000).with_row_index("id").with_columns(seen=pl.lit("2024-01-01"), rare=0, usual=pl.col("x") > 0)
    frame = pl.concat([first, first.with_columns(seen=pl.lit("2024-01-31"))])  # Rows 3,000 apart are at one site.
    features = {"rare": rare, "usual": {"summary": "ever"}}
    sections = {"cohort": {"id": "id", "date": "seen"}, "targets": {"dead": {"categories": [0, 1]}}}
    model = run(frame, learner=learner, epsilon=epsilon, features=features, horizon_days=30, **sections).model

    def risk(rare, usual):
        later = frame[:1].with_columns(rare=rare, usual=usual)
        return careveil.predict(model, later, tell=lambda line: None)["prediction"].item()

    assert risk(rare=0, usual=0) == risk(rare=1, usual=0) < risk(rare=0, usual=1) - 0.1


DOSES = {"dose": {"range": [0, 200]}}
YES_OR_NO = {"targets": {"dead": {"categories": [0, 1]}}}
LEARNERS = [*((name, 3) for name in ("logistic", "trees", "additive", "svm", "glm")), ("trees", "none")]
NETWORKS = [pytest.param("mlp", epsilon, marks=pytest.mark.neural) for epsilon in (3, "none")]


def risks_at(model, frame, dose):
    later = frame[:200].with_columns(dose=pl.lit(dose, pl.Float64))
    return careveil.predict(model, later, tell=lambda line: None)["prediction"].to_numpy()


@pytest.mark.parametrize("dose", [0, 72.5])
@pytest.mark.parametrize(("learner", "epsilon"), LEARNERS + NETWORKS)
def test_a_number_that_is_the_same_for_everyone_moves_no_prediction(learner, epsilon, dose):
    frame = cohort(1500).with_columns(dose=dose)
    found = run(frame, learner=learner, epsilon=epsilon, features=X | DOSES, **YES_OR_NO)
    model = found.model
    assert found.results["ignored"] == ["dose"]
    assert any(
        line.endswith("too few patients differed: dose.") for line in RunFindings(found.record(), model).cautions
    )
    np.testing.assert_array_equal(risks_at(model, frame, 200), risks_at(model, frame, dose))
    assert risks_at(model, frame, dose).mean() == pytest.approx(frame["dead"].mean(), abs=0.08)
    assert np.corrcoef(risks_at(model, frame, dose), frame["x"][:200])[0, 1] > 0.8


@pytest.mark.parametrize(
    ("low", "high", "dose"),
    [
        (0, 75, 75 * (pl.col("x") > 0.8)),
        (74, 76, 75 + pl.col("x")),
        (0, 100, 50 * pl.col("x").clip(1).log1p() - 34.65),
        (37, 150, 37 + 113 * (pl.col("x") > 0)),
    ],
    ids=["two values", "narrow", "mostly one value", "two values in one cell"],
)
def test_a_number_that_varies_a_little_keeps_its_effect(low, high, dose):
    frame = cohort(3000).with_columns(dose=dose)
    model = run(frame, features=DOSES, **YES_OR_NO).model
    assert risks_at(model, frame, high)[0] > risks_at(model, frame, low)[0] + 0.15


def test_a_dose_that_few_patients_had_keeps_a_strong_effect():
    frame = cohort(1000).with_columns(dose=(pl.int_range(1000) % 30 == 0) * 200)
    frame, targets = frame.with_columns(y=pl.col("x") + pl.col("dose") / 40), {"y": {"range": [-10, 10]}}
    models = [run(frame, learner="ridge", features=X | DOSES, targets=targets).model for _ in range(15)]
    effects = [risks_at(model, frame, 200)[0] - risks_at(model, frame, 0)[0] for model in models]
    # Noise hides 34 patients in about one run of twenty.
    assert np.count_nonzero(effects) >= 12
    assert np.median(effects) == pytest.approx(5, abs=1.5)


@pytest.mark.parametrize(("learner", "epsilon"), [("logistic", 3), ("trees", 3), ("trees", "none")])
def test_a_number_that_is_the_same_for_all_who_have_it_still_counts_by_its_absence(learner, epsilon):
    frame = cohort(3000).with_columns(dose=pl.when(pl.col("x") > 0).then(75))
    model = run(frame, learner=learner, epsilon=epsilon, features=DOSES, **YES_OR_NO).model
    assert risks_at(model, frame, 200)[0] == risks_at(model, frame, 75)[0] > risks_at(model, frame, None)[0] + 0.2


@pytest.mark.parametrize("name", ["prostate-quality-of-life", "breast-quality-of-life", "quality-of-life"])
def test_a_ready_study_clips_no_score_that_its_instrument_can_give(name):
    for variable in read_study(name).variables.values():
        if variable.concept in scales() and getattr(variable, "summary", "latest") in ("latest", "weighted_mean"):
            assert variable.range == scales()[variable.concept].range
