import json

import numpy as np
import polars as pl
import pytest
from scipy.stats import poisson

import careveil
from careveil.federation import Coordinator, simulation
from careveil.learners.plans import plan_for
from careveil.learners.regression.private import _beyond
from testbed.public_cohorts import ROTTERDAM, table
from tests.support.regression import FEATURES, TARGETS, TRUTH, by_term, cohort, fitted, notes, outcomes, study

FAMILIES = list(TARGETS)


def figures(run, key):
    return np.array([by_term(run)[term][key] for term in TRUTH], dtype=float)


@pytest.mark.parametrize("family", FAMILIES)
def test_intervals_are_near_the_exact_ones_in_a_large_cohort(family):
    frame = cohort(family, 10_000)
    private, exact = fitted(study(family), frame, 3), fitted(study(family), frame)
    assert private.summary["epsilon"] <= 3
    widths = figures(private, "se") / figures(exact, "se")
    assert widths.min() > 0.97
    assert widths.mean() < 1.25
    assert not notes(private)
    assert (np.abs(figures(private, "estimate") - list(TRUTH.values())) < 3.5 * figures(private, "se")).all()
    rows = next(iter(exact.sites.values()))[0].x
    assert np.abs(private.model.predict(rows) - exact.model.predict(rows)).mean() < 0.04


@pytest.mark.parametrize("family", FAMILIES)
def test_errors_are_the_size_of_the_misses_where_noise_matters(family):
    runs = [fitted(study(family), cohort(family, 2500, seed=seed), 1.5) for seed in range(16)]
    found = [(figures(run, "estimate") - list(TRUTH.values())) / figures(run, "se") for run in runs]
    assert np.isfinite(found).mean() > 0.9
    assert 0.65 < np.sqrt(np.nanmean(np.square(found))) < 1.25


def misses(private, exact):
    """Runs x terms: how many of its own errors each private estimate is from the exact one."""
    terms = {term: row["estimate"] for term, row in by_term(exact).items()}
    found = [[(by_term(run)[term]["estimate"], by_term(run)[term]["se"]) for term in terms] for run in private]
    estimates, errors = np.moveaxis(np.array(found, dtype=float), 2, 0)
    assert np.isfinite(errors).mean() > 0.75
    return (estimates - list(terms.values())) / errors


@pytest.mark.parametrize(("family", "rounds"), [*((family, None) for family in FAMILIES), ("linear", 6)])
def test_an_effect_that_levels_off_in_a_long_tail_is_estimated_as_without_noise(family, rounds):
    random, frame = np.random.default_rng(1), cohort(family, 6000)
    nodes = np.minimum(random.negative_binomial(0.4, 0.13, len(frame)), 50)
    scores = 0.6 * np.log1p(nodes) + 0.03 * (frame["age"].to_numpy() - 60) - 0.5
    frame = frame.with_columns(pl.DataFrame({"nodes": nodes} | outcomes(family, scores, random)))
    asked = study(family, FEATURES | {"nodes": {"range": [0, 50]}}, rounds=rounds)
    found = misses([fitted(asked, frame, 3) for _ in range(4)], fitted(asked, frame))
    assert np.abs(np.nanmean(found, axis=0)).max() < 1.8


@pytest.mark.parametrize("family", ["linear", "poisson"])
def test_a_skewed_outcome_keeps_its_mean(family):
    random, frame = np.random.default_rng(1), cohort(family, 10_000)
    means = np.where(frame["stage"] == "III", 6, 2)
    frame = frame.with_columns(y=random.negative_binomial(0.3, 0.3 / (0.3 + means)))
    asked = study(family, {name: FEATURES[name] for name in ("sex", "stage")})
    found = misses([fitted(asked, frame, 3) for _ in range(4)], fitted(asked, frame))
    assert np.abs(np.nanmean(found, axis=0)).max() < 1.8


@pytest.mark.parametrize(("rare", "term"), [({"categories": [0, 1]}, "rare=1"), ({"range": [0, 1]}, "rare")])
def test_a_rare_yes_or_no_keeps_a_narrow_interval(rare, term):
    frame = cohort("linear", 10_000).with_columns(rare=(pl.col("id") % 25 == 0).cast(int))
    frame, asked = frame.with_columns(y=pl.col("y") + 2 * pl.col("rare")), study("linear", FEATURES | {"rare": rare})
    private, exact = (fitted(asked, frame, epsilon) for epsilon in (3, "none"))
    assert by_term(private)[term]["se"] < 2.5 * by_term(exact)[term]["se"]
    assert not notes(private)


@pytest.mark.parametrize("patients", [400, 4000], ids=["too few for intervals", "enough"])
def test_a_constant_has_no_coefficient(patients):
    frame = cohort("cox", patients).with_columns(dose=75)
    run = fitted(study("cox", FEATURES | {"dose": {"range": [0, 200]}}), frame, 3)
    assert by_term(run)["dose"]["estimate"] is None is not by_term(run)["age"]["estimate"]
    assert "dose" in run.results["ignored"]


def test_the_model_has_each_coefficient_that_the_table_has():
    frame = cohort("linear", 3000).with_columns(rare=(pl.col("id") % 30 == 0).cast(int))
    asked = study("linear", FEATURES | {"rare": {"categories": [0, 1]}})
    for run in (fitted(asked, frame, 3) for _ in range(4)):
        without, having = (careveil.predict(run.model, frame[:1].with_columns(rare=it))["prediction"] for it in (0, 1))
        assert (having - without).item() == pytest.approx(by_term(run)["rare=1"]["estimate"] or 0, abs=1e-6)


def test_the_hazard_of_a_positive_node_in_rotterdam_is_that_without_noise():
    features = {"age": {"range": [18, 100]}, "nodes": {"range": [0, 50]}, "grade": {"categories": [2, 3]}}
    frame = table(ROTTERDAM).with_columns(id="pid", site=pl.col("pid") % 3, y="death", time="dtime")
    asked = study("cox", features)
    runs, exact = [fitted(asked, frame, 3) for _ in range(6)], fitted(asked, frame)
    assert np.abs(np.nanmean(misses(runs, exact), axis=0)).max() < 1.5
    ratios = [np.exp(by_term(run)["nodes"]["estimate"]) for run in (exact, *runs)]
    assert np.mean(ratios[1:]) == pytest.approx(ratios[0], abs=0.025)
    assert any('extreme values of "nodes" depart from a linear effect' in notes(run) for run in runs)


def test_the_patients_who_lack_a_feature_are_counted():
    has_age = (pl.col("id") % 4 > 0) & (pl.int_range(pl.len()) % 2 == 0)
    frame = cohort("logistic", 4000, visits=2).with_columns(age=pl.when(has_age).then("age"))
    run = fitted(study("logistic"), frame, 3)
    assert run.results["regression"]["y"]["patients"] == pytest.approx(3000, abs=100)
    assert 'Rows that lack one of "age"' in notes(run)


def test_a_patients_repeated_rows_do_not_count_as_new_patients():
    frame = cohort("linear", 3000, visits=4)
    private, exact = fitted(study("linear"), frame, 3), fitted(study("linear"), frame)
    assert 0.9 < by_term(private)["stage=III"]["se"] / by_term(exact)["stage=III"]["se"] < 1.7


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("patients", [3, 200])
def test_a_small_cohort_gets_no_interval_and_is_told_why(family, patients):
    run = fitted(study(family), cohort(family, patients), 1)
    json.dumps(run.results, allow_nan=False)
    assert {row[key] for row in run.results["coefficients"] for key in ("se", "low", "high")} == {None}
    assert 'too small for intervals at this epsilon, so there is none for "' in notes(run)


@pytest.mark.parametrize("family", FAMILIES)
def test_empty_and_collinear_terms_are_named(family):
    frame = cohort(family, 6000).filter(pl.col("stage") != "II").with_columns(marker=pl.col("age") * 150)
    run = fitted(study(family), frame, 3)
    assert [term for term in TRUTH if by_term(run)[term]["se"] is None] == ["age", "marker", "stage=II"]
    assert '"age", "marker" and "stage=II"' in notes(run)


@pytest.mark.parametrize("family", ["logistic", "poisson", "cox"])
def test_a_category_without_events_gets_no_interval(family):
    frame = cohort(family, 4000).with_columns(y=pl.col("y") * (pl.col("stage") != "II"))
    for run in (fitted(study(family), frame, 3) for _ in range(8)):
        assert by_term(run)["stage=II"]["se"] is None
        assert '"stage=II"' in notes(run)


@pytest.mark.parametrize("family", ["poisson", "cox"])
def test_a_run_that_loses_every_third_round_still_gives_intervals(family):
    whole = fitted(study(family), cohort(family, 6000), 3)
    plan = plan_for(whole.model.study)
    sites, run = simulation.participants(plan, [matrix for matrix, _ in whole.sites.values()]), Coordinator.start(plan)
    while not run.done:
        vectors = [it.contribute(run.request(), used=0, sites=3, place=at).vector for at, it in enumerate(sites)]
        run = run.advance(np.sum(vectors, axis=0), 3) if run.number % 3 else run.abandon()
    last = run.results()["coefficients"][-1]
    assert abs(last["estimate"] - TRUTH["stage=III"]) < 3.5 * last["se"] < 0.3


def test_what_clipping_takes_from_a_poisson_count():
    counts, means, limits = np.arange(200)[:, None], np.array([0.05, 1, 7, 40]), np.array([0.6, 0, 12.3, 31])
    expected = [(poisson.pmf(counts, at) * np.maximum(counts - limits, 0)).sum(axis=0) for at in (means, means + 1e-7)]
    np.testing.assert_allclose(_beyond(means, limits), [expected[0], (expected[1] - expected[0]) / 1e-7], rtol=1e-4)
