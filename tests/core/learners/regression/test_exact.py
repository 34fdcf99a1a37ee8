import json

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st

import careveil
from careveil.errors import InputError
from tests.support.regression import FEATURES, TARGETS, by_term, cohort, fitted, notes, study

FAMILIES = list(TARGETS)


def design(frame, terms):
    def factor(name):
        feature, _, category = name.partition("=")
        return np.ones(len(frame)) if name == "intercept" else (frame[feature] == category if category else frame[name])

    return np.column_stack([np.prod([np.asarray(factor(it), float) for it in term.split(":")], 0) for term in terms])


def reference(family, frame, terms, *, robust=False):
    x, y, ids = design(frame, terms), frame["y"].to_numpy(), frame["id"].to_numpy()
    if family == "cox":
        return sm.PHReg(frame["time"].to_numpy(), x, y, strata=frame["site"].to_numpy(), ties="efron").fit(tol=1e-12)
    errors = {"cov_type": "cluster", "cov_kwds": {"groups": ids}} if robust else {}
    if family == "linear":
        return sm.OLS(y, x).fit(**errors)
    kind = sm.families.Binomial() if family == "logistic" else sm.families.Poisson()
    return sm.GLM(y, x, kind).fit(tol=1e-13, **errors)


def assert_equal(run, expected):
    found = [[row[key] for key in ("estimate", "se", "low", "high")] for row in run.results["coefficients"]]
    np.testing.assert_allclose(found, np.column_stack([expected.params, expected.bse, expected.conf_int()]), rtol=1e-6)
    assert run.summary["rounds"] <= 12


def test_overdispersed_counts_get_robust_errors():
    frame = cohort("poisson", 900)
    frame = frame.with_columns(y=np.random.default_rng(0).poisson(frame["y"].to_numpy() * 3))
    run = fitted(study("poisson"), frame)
    assert_equal(run, reference("poisson", frame, by_term(run), robust=True))
    assert "as Poisson counts do, so the errors are robust" in notes(run)


@pytest.mark.parametrize("family", FAMILIES)
def test_estimates_errors_and_intervals_are_those_of_statsmodels(family):
    frame = cohort(family, 600).with_columns((pl.col("time") / 90).ceil() * 90)
    pairs = [["age", "stage"], ["sex", "stage"], ["age", "age"]]
    run = fitted(study(family, reference={"stage": "ii", "sex": "male"}, interactions=pairs), frame)
    terms = ["age", "marker", "sex=female", "stage=I", "stage=III", "age:stage=I", "age:stage=III"]
    terms = ["intercept"] * (family != "cox") + terms + ["sex=female:stage=I", "sex=female:stage=III", "age:age"]
    assert list(by_term(run)) == terms
    assert list(run.results["coefficients"][0]) == ["target", "term", "estimate", "se", "low", "high"]
    expected = reference(family, frame, terms)
    assert_equal(run, expected)
    if family != "cox":
        np.testing.assert_allclose(run.model.predict(run_rows(run))[:, 0], by_site(frame, expected.predict()), 1e-6)


def run_rows(run):
    return np.vstack([matrix.x for matrix, _ in run.sites.values()])


def by_site(frame, values):
    return values[np.argsort(frame["site"].to_numpy(), kind="stable")]


@settings(max_examples=5, deadline=None, derandomize=True)
@given(st.sampled_from(FAMILIES), st.integers(0, 1000), st.sampled_from([1e-6, 1, 1e5]))
def test_the_unit_of_a_feature_does_not_matter(family, seed, unit):
    frame = cohort(family, 150, seed=seed).with_columns(pl.col("age") * unit)
    run = fitted(study(family, FEATURES | {"age": {"range": [0, 5000 * unit]}}), frame)
    expected = reference(family, frame.with_columns(pl.col("age") / unit), by_term(run))
    found = by_term(run)["age"]
    at = list(by_term(run)).index("age")
    assert (found["estimate"] * unit, found["se"] * unit) == pytest.approx((expected.params[at], expected.bse[at]))


@pytest.mark.parametrize("family", ["linear", "logistic", "poisson"])
def test_repeated_rows_get_errors_clustered_by_patient(family):
    frame = cohort(family, 200, visits=3)
    run = fitted(study(family), frame)
    assert run.results["regression"]["y"]["errors"] == "robust"
    assert_equal(run, reference(family, frame, by_term(run), robust=True))


def test_cox_with_repeated_rows_has_the_errors_of_lin_and_wei():
    frame = cohort("cox", 150, visits=2).with_columns(site=0)
    run = fitted(study("cox"), frame)
    model = sm.PHReg(frame["time"].to_numpy(), design(frame, by_term(run)), frame["y"].to_numpy(), ties="efron")
    expected = model.fit(groups=frame["id"].to_numpy(), tol=1e-12)
    np.testing.assert_allclose([row["se"] for row in by_term(run).values()], expected.bse, rtol=1e-6)


def test_times_in_months_keep_their_order():
    frame = cohort("cox", 400).with_columns(pl.col("time") / 300)
    run = fitted(study("cox", target={"time_unit": "months", "times": [1, 3]}), frame)
    assert_equal(run, reference("cox", frame, by_term(run)))


def test_rows_that_lack_a_feature_are_left_out_and_still_get_a_prediction():
    frame = cohort("logistic", 500).with_columns(age=pl.when(pl.col("id") % 10 > 0).then("age"))
    run = fitted(study("logistic"), frame)
    assert_equal(run, reference("logistic", frame.drop_nulls(), by_term(run)))
    assert '50 rows are left out, since they lack one of "age"' in notes(run)
    assert np.isfinite(run.model.predict(run_rows(run))).all()


@pytest.mark.parametrize("family", ["logistic", "poisson", "cox"])
def test_a_rare_category_with_a_large_effect_settles_in_time(family):
    frame, rare = cohort(family, 1200), pl.col("id") < 30
    y = {"logistic": pl.when(rare).then(pl.col("id") > 4).otherwise(pl.col("id") % 97 == 0).cast(int)}
    y |= {"poisson": pl.col("y") + 80 * rare, "cox": pl.col("y")}
    frame = frame.with_columns(
        y=y[family],
        sex=pl.when(rare).then(pl.lit("male")).otherwise(pl.lit("female")),
        time=pl.col("time") / (1 + 20 * rare),
    )
    run = fitted(study(family), frame)
    found = [row["estimate"] for row in by_term(run).values()]
    if family == "cox":
        time, y, site = frame.select("time", "y", "site").to_numpy().T
        model = sm.PHReg(time, design(frame, by_term(run)), y, strata=site, ties="efron")
        assert np.abs(np.linalg.solve(model.hessian(np.array(found)), model.score(np.array(found)))).max() < 1e-8
    else:
        assert_equal(run, reference(family, frame, by_term(run)))


def test_the_test_of_proportional_hazards_is_the_score_test_of_a_term_in_log_time():
    frame = cohort("cox", 400).with_columns(
        time=pl.when(sex="male").then(pl.col("time") ** 2 / 600).otherwise("time") + 1
    )
    run = fitted(study("cox"), frame)
    x, time, site = design(frame, by_term(run)), frame["time"].to_numpy(), frame["site"].to_numpy()
    risks, score, information = np.exp(x @ [row["estimate"] for row in by_term(run).values()]), 0, 0
    for row in np.flatnonzero(frame["y"]):
        wide, among = np.hstack([x, x * np.log(time[row])]), risks * (time >= time[row]) * (site == site[row])
        score += wide[row] - np.average(wide, axis=0, weights=among)
        information += np.cov(wide.T, aweights=among, bias=True)
    tests = {it["term"]: it for it in run.results["regression"]["y"]["proportional_hazards"]}
    for term, at in (("sex=male", [0, 1, 2, 3, 4, 7]), ("all", list(range(10)))):
        assert tests[term]["chi2"] == pytest.approx(score[at] @ np.linalg.solve(information[np.ix_(at, at)], score[at]))
    assert tests["sex=male"]["p"] < 0.001 < tests["age"]["p"]


def test_cox_predicts_the_risk_by_each_time():
    frame = cohort("cox", 4000)
    run = fitted(study("cox"), frame, holdout=0.2)
    x = run_rows(run)
    scores = x @ [0.03, -0.0002, 0.4, 0, 0.3, 0.8]
    truth = -np.expm1(-np.exp(scores)[:, None] * (np.array([365, 1095]) / 900) ** 1.4)
    assert np.abs(run.model.predict(x) - truth).mean() < 0.02
    assert run.results["validation"]["y"]["model"]["c_index"] > 0.58


def test_a_model_with_interactions_runs_encrypted():
    frame = cohort("logistic", 400)
    model = fitted(study("logistic", interactions=[["age", "stage"]]), frame).model
    clear, encrypted = (careveil.predict(model, frame.head(5), encrypted=it) for it in (False, True))
    np.testing.assert_allclose(*(it.select(pl.selectors.float()) for it in (clear, encrypted)), atol=1e-3)


def withheld(run):
    json.dumps(run.results, allow_nan=False)
    return [term for term, row in by_term(run).items() if row["estimate"] is None]


@pytest.mark.parametrize("family", FAMILIES)
def test_an_empty_category_is_named_and_the_other_terms_stand(family):
    frame = cohort(family, 500).filter(pl.col("stage") != "II")
    run = fitted(study(family), frame)
    assert withheld(run) == ["stage=II"]
    assert 'The category "stage=II" is empty' in notes(run)
    expected = reference(family, frame, [term for term in by_term(run) if term != "stage=II"])
    assert by_term(run)["stage=III"]["estimate"] == pytest.approx(expected.params[-1])
    run = fitted(study(family, reference={"stage": "II"}), frame)
    assert {"stage=I", "stage=III"} == set(withheld(run)) - {"intercept"}
    assert '"stage=II" is empty, and it is the reference' in notes(run)


@pytest.mark.parametrize("family", FAMILIES)
def test_collinear_terms_are_named(family):
    run = fitted(study(family), cohort(family, 400).with_columns(marker=pl.col("age") * 12))
    assert withheld(run) == ["age", "marker"]
    assert 'The terms "age" and "marker" are collinear' in notes(run)


def test_cox_cannot_estimate_what_is_the_same_throughout_each_site():
    run = fitted(study("cox"), cohort("cox", 400).with_columns(marker=pl.col("site") * 1000))
    assert withheld(run) == ["marker"]
    assert '"marker" does not vary within any site' in notes(run)


@pytest.mark.parametrize("family", ["logistic", "poisson", "cox"])
def test_separation_is_named(family):
    run = fitted(study(family), cohort(family, 600).with_columns(y=pl.col("y") * (pl.col("stage") != "II")))
    assert withheld(run) == ["stage=II"]
    assert 'Separation: everyone in "stage=II" has the same outcome' in notes(run)
    assert run.summary["rounds"] <= 12


def test_separation_by_a_number_names_it_first():
    run = fitted(study("logistic"), cohort("logistic", 300).with_columns(y=(pl.col("age") > 60).cast(int)))
    assert 'no finite estimate for "age"' in notes(run)


@pytest.mark.parametrize("family", ["logistic", "cox"])
def test_too_few_events_are_named(family):
    frame = cohort(family, 300)
    run = fitted(study(family), frame.with_columns(y=(pl.col("id") % 15 == 0).cast(int)))
    assert 'Too few events (under 10 a term) for "age"' in notes(run)
    assert '(under 10) in "stage=I' in notes(run)
    run = fitted(study(family), frame.with_columns(y=0))
    assert withheld(run) == list(by_term(run))
    assert "too few events" in notes(run)


@pytest.mark.parametrize(
    ("learner", "message"),
    [
        ({"reference": {"stage": "IV"}}, '"IV" is not a category of a feature "stage"'),
        ({"interactions": [["age", "grade"]]}, 'no feature "grade"'),
        ({"interactions": [["sex", "sex"]]}, "only a number"),
        ({"interactions": [["sex", "age"], ["age", "sex"]]}, "twice"),
        ({"name": "cox"}, "which cox does not learn"),
    ],
)
def test_settings_that_fit_no_feature_are_refused(learner, message):
    with pytest.raises(InputError, match=message):
        fitted(study("logistic", **learner), cohort("logistic", 30))
