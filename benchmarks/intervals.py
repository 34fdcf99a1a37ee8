"""How often the 95% intervals of private `glm` and `cox` hold the truth, and their width over that without noise.

Each trial is a new synthetic cohort at three sites, at epsilon 3. Of its 10 features, seven are numbers with a
correlation of 0.3, and three are a yes or no held by 50%, 30% and 20%. Event times are Weibull's, with censoring.
Without noise, Cox regression is stratified by site.

On public cohorts, which no model fits exactly, the truth is the exact fit of the whole table, and each trial draws as
many patients from it with replacement. `python -m benchmarks.intervals TRIALS` runs fewer trials.
"""

import sys
import time
from collections.abc import Iterator

import numpy as np
import polars as pl
from scipy.special import expit

from benchmarks.report import duration, print_table
from careveil import simulate
from careveil.features import Matrix, encode
from careveil.federation import Coordinator, Participant
from careveil.learners.plans import plan_for
from careveil.study import Study, study_from
from testbed.needs import SHARED
from testbed.public_cohorts import BRFSS, ROTTERDAM, table

TRUTH = np.array([0.6, -0.5, 0.3, -0.2, 0.1, 0, 0, 0.5, -0.4, 0.3])
TARGETS = {
    "linear": {"range": [-20, 20]},
    "logistic": {"categories": [0, 1]},
    "poisson": {"range": [0, 200], "count": True},
    "cox": {"categories": [0, 1], "time_column": "time", "times": [365, 1095]},
}
FEATURES = {f"x{at}": {"range": [-5, 5]} if at < 7 else {"categories": [0, 1]} for at in range(10)}
_YES_OR_NO = {"categories": [0, 1]}
_TUMOUR = {"size": {"categories": ["<=20", "20-50", ">50"]}, "grade": {"categories": [2, 3]}}
_TUMOUR |= {"age": {"range": [18, 100]}, "nodes": {"range": [0, 50]}, "hormon": _YES_OR_NO, "chemo": _YES_OR_NO}
_RECEPTORS = _TUMOUR | {"pgr": {"range": [0, 6000]}, "er": {"range": [0, 4000]}}
_SURVEY = dict.fromkeys(["HighBP", "HighChol", "Smoker", "Stroke", "Sex"], _YES_OR_NO)
_SURVEY |= {"BMI": {"range": [10, 100]}, "Age": {"range": [1, 13]}, "MentHlth": {"range": [0, 30]}}
PUBLIC = {
    "Rotterdam, death, Cox": (ROTTERDAM, _TUMOUR, "death", {"time_column": "dtime", "times": [1825]}),
    "Rotterdam, recurrence, Cox": (ROTTERDAM, _RECEPTORS, "recur", {"time_column": "rtime", "times": [1825]}),
    "Rotterdam, death, logistic": (ROTTERDAM, _RECEPTORS, "death", _YES_OR_NO),
    "Rotterdam, age, linear": (ROTTERDAM, _RECEPTORS, "age", _TUMOUR["age"]),
    "Rotterdam, nodes, Poisson": (ROTTERDAM, _TUMOUR, "nodes", {"range": [0, 50], "count": True}),
    "BRFSS, heart disease, logistic": (BRFSS, _SURVEY, "HeartDiseaseorAttack", _YES_OR_NO),
    "BRFSS, days unwell, linear": (BRFSS, _SURVEY, "PhysHlth", {"range": [0, 30]}),
}


def study_of(family: str, epsilon: float | str) -> Study:
    return _study(FEATURES, "y", TARGETS[family], epsilon)


def _study(features: dict, name: str, target: dict, epsilon: float | str) -> Study:
    learner = {"name": "cox" if "times" in target else "glm", "holdout": 0}
    fields = {"features": {key: it for key, it in features.items() if key != name}, "targets": {name: target}}
    return study_from({"name": "trial", "learner": learner, "privacy": {"epsilon": epsilon}, **fields})


def site(family: str, size: int, random: np.random.Generator) -> Matrix:
    numbers = 0.7**0.5 * random.normal(size=(size, 7)) + 0.3**0.5 * random.normal(size=(size, 1))
    x = np.hstack([numbers, random.random((size, 3)) < [0.5, 0.3, 0.2]])
    scores = x @ TRUTH
    event, lost = 1200 * (random.exponential(size=size) / np.exp(scores)) ** (1 / 1.4), random.uniform(0, 2500, size)
    y = {
        "linear": scores + random.normal(size=size),
        "logistic": random.random(size) < expit(scores - 0.7),
        "poisson": random.poisson(np.exp(scores - 0.3)),
        "cox": event < lost,
    }[family]
    days = np.minimum(event, lost)[:, None]
    return Matrix(x, y[:, None].astype(float), days, np.arange(size), np.zeros(x.shape, dtype=bool))


def intervals(study: Study, matrices: list[Matrix]) -> np.ndarray:
    """Ends x terms but the intercept, NaN where there is none. The sums skip the masks, which change no total."""
    plan = plan_for(study)
    sites, run = [Participant(plan, matrix) for matrix in matrices], Coordinator.start(plan)
    while not run.done:
        request = run.request()
        vectors = [it.contribute(request, used=0, sites=len(sites), place=at).vector for at, it in enumerate(sites)]
        run = run.advance(np.sum(vectors, axis=0), len(sites))
    rows = [row for row in run.results()["coefficients"] if row["term"] != "intercept"]
    return np.array([[row["low"], row["high"]] for row in rows], dtype=float).T


def _figures(found: list[np.ndarray], exact: list[np.ndarray], truth: np.ndarray) -> list[str]:
    low, high = np.swapaxes(found, 0, 1)
    given = np.isfinite(low)
    covered = ((low <= truth) & (high >= truth)).sum(axis=0) / given.sum(axis=0)
    widths = np.nanmean(high - low, axis=0) / np.diff(exact, axis=1).mean(axis=0)[0]
    shares = (f"{share:.1%}" for share in (given.mean(), covered.mean(), covered.min()))
    return [*shares, f"{widths.mean():.2f}", f"{widths.max():.2f}"]


def coverage(trials: int) -> Iterator[list[str]]:
    random = np.random.default_rng(0)
    for family in TARGETS:
        for patients in (2_000, 10_000):
            found, exact, studies = [], [], (study_of(family, 3), study_of(family, "none"))
            for trial in range(trials):
                matrices = [site(family, len(part), random) for part in np.array_split(np.arange(patients), 3)]
                found.append(intervals(studies[0], matrices))
                if trial < 5:
                    exact.append(intervals(studies[1], matrices))
            yield [family, f"{patients:,}", *_figures(found, exact, TRUTH)]


def public_coverage(trials: int) -> Iterator[list[str]]:
    random = np.random.default_rng(0)
    for title, (path, *variables) in PUBLIC.items():
        frame, (private, plain) = table(path).head(10_000), (_study(*variables, epsilon) for epsilon in (3, "none"))
        truth, found, exact = intervals(plain, [encode(plain, frame[at::3]) for at in range(3)]).mean(axis=0), [], []
        for _ in range(trials):
            drawn = np.array_split(random.integers(len(frame), size=len(frame)), 3)
            matrices = [encode(plain, frame[rows]) for rows in drawn]
            found.append(intervals(private, matrices))
            exact.append(intervals(plain, matrices))
        yield [title, f"{len(frame):,}", *_figures(found, exact, truth), *_figures(exact, exact, truth)[1:3]]


def cox_seconds() -> float:
    """For 100,000 patients at four sites, without noise, from tables in memory."""
    matrices = [site("cox", 25_000, np.random.default_rng(seed)) for seed in range(4)]
    frames = [pl.DataFrame(np.hstack([it.x, it.y, it.time]), [*FEATURES, "y", "time"]) for it in matrices]
    start = time.perf_counter()
    simulate(study_of("cox", "none"), frames)
    return time.perf_counter() - start


if __name__ == "__main__":
    header = ["Patients", "Have an interval", "Coverage", "Worst term", "Width", "Worst term"]
    trials = int(sys.argv[1]) if sys.argv[1:] else 500
    print_table("Intervals at epsilon 3", ["Family", *header], coverage(trials))
    if SHARED.is_dir():
        header += ["Coverage without noise", "Worst term"]
        print_table("On public cohorts", ["Study", *header], public_coverage(trials * 2 // 5))
    print(f"Cox regression of 100,000 patients at four sites, without noise: {duration(cox_seconds())}")
