"""A run's methods in words, in the order of the TRIPOD+AI checklist. They say only what the study and the run show."""

from collections.abc import Iterator
from importlib.metadata import version

from careveil.contracts.cloud import RunRecord
from careveil.model import Model
from careveil.study import Study, Variable
from careveil.wording import in_words, update_in_words

LEFT_TO_AUTHORS = (
    "TRIPOD+AI also asks for what Careveil cannot know: the setting, the dates of recruitment and follow-up, the "
    "treatments, how outcomes and predictors were measured, the reason for the sample size, how fairness was "
    "considered, ethical approval, registration, funding and the involvement of patients."
)
_MOST_NAMED = 40
_FAMILIES = {"linear": "linear", "logistic": "logistic", "poisson": "Poisson", "cox": "Cox proportional-hazards"}
_ERRORS = {
    "model": "Standard errors are model-based.",
    "robust": "Standard errors are robust (sandwich) ones, clustered by patient.",
    "private": "To bound each patient's influence, the most extreme rows were given less weight. The 95% intervals "
    "allow for sampling, for the privacy noise and for that weighting.",
}


def methods(record: RunRecord, study: Study, model: Model | None) -> str:
    parts = _data(record, study), _variables(study), _analysis(record, study, model), _evaluation(record, study)
    guarantee = "The results have no differential privacy."
    if record.epsilon is not None:
        budget = f"epsilon {record.epsilon:.3g}, delta {study.privacy.delta:g}"
        guarantee = f"The results are differentially private for each patient at each site ({budget})."
    return " ".join([*(each for part in parts for each in part), guarantee])


def privacy_statement(record: RunRecord, study: Study) -> str:
    if record.run is None:
        return f"At real sites the guarantee would be this. {record.guarantee}"
    how = f", added across sites by secure aggregation ({study.privacy.aggregation})" * (len(record.sites) > 1)
    sums = f"{record.rounds} round{'s' * (record.rounds != 1)} of sums over patients{how}"
    return f"No patient's record left its site. The coordinator got {sums}. {record.guarantee}"


def _data(record: RunRecord, study: Study) -> Iterator[str]:
    count = f"{len(record.sites)} site{'s' * (len(record.sites) != 1)} ({', '.join(record.sites)})"
    made = "This simulation on one machine used the tables of" if record.run is None else "This study used the data of"
    yield f"{made} {count}, and was analysed with Careveil {version('careveil')}."
    if record.run is not None:
        yield "The analysis was federated: records stayed at their sites, which sent only sums over patients."
    criteria = "; ".join(study.criteria_in_words)
    yield f"Patients were eligible if: {criteria}." if criteria else "No inclusion criterion was applied."
    results, about = record.results, "about " * (record.epsilon is not None)
    statistics = results.get("statistics", {})
    if results.get("flow") and results["flow"][-1]["patients"] is not None:
        yield f"The cohort had {about}{results['flow'][-1]['patients']:,} patients."
    elif unit := next((key for key in ("patients", "rows") if statistics.get(key) is not None), None):
        yield f"The analysis rests on {about}{statistics[unit]:,} {unit}."


def _variables(study: Study) -> Iterator[str]:
    for name, target in list(study.targets.items())[:_MOST_NAMED]:
        meaning = study.meanings.get(name)
        yield f"The outcome was {in_words(target.label or name, meaning) if meaning else _named(name, target)}."
    if len(study.features) > _MOST_NAMED:
        yield f"The study specified {len(study.features):,} predictors."
    elif study.features:
        yield f"The study specified these predictors: {'; '.join(_named(*each) for each in study.features.items())}."
    yield "Numbers outside their stated ranges were clipped to them."


def _named(name: str, variable: Variable) -> str:
    values = ", ".join(map(str, variable.categories or ()))
    if variable.range:
        values = f"{variable.range[0]:g} to {variable.range[1]:g} {variable.unit or ''}".strip()
    return (variable.label or name) + f" ({values})" * bool(values)


def _analysis(record: RunRecord, study: Study, model: Model | None) -> Iterator[str]:
    results, by = record.results, f", by {study.learner.by}" * bool(study.learner.by)
    if "count" in results:
        yield "Patients, events and missing values were counted."
    if "table1" in results:
        yield f"Patients are described by counts, means with standard deviations, and medians with quartiles{by}."
    if any(curve.get("estimates") for curve in results.get("curves", {}).values()):
        yield f"The share free of each event was estimated at the study's times, with 95% bands{by}."
    for target, fit in results.get("regression", {}).items():
        family = _FAMILIES[fit["family"]]
        if fit["family"] == "cox" and record.epsilon is not None:
            family = "piecewise-exponential proportional-hazards"
        strata = ", stratified by site, with Efron's method for ties" * bool(fit.get("stratified"))
        yield f"A {family} regression was fitted for {target}{strata}. {_ERRORS[fit['errors']]}"
        yield "Rows that lacked a predictor were left out of it."
        if fit.get("patients") is not None:
            events = f", with {fit['events']:,} events" if fit.get("events") is not None else ""
            yield f"That left {'about ' * (record.epsilon is not None)}{fit['patients']:,} patients{events}."
    if model and "regression" not in results:
        yield f"The model was trained with Careveil's {record.learner} learner."
        if "update" in results:
            yield f"An earlier model was {update_in_words(results['update'])}."
        if model.preprocessing.marks:
            yield "Missing predictors were filled with one value each, and some also have an indicator of missingness."


def _evaluation(record: RunRecord, study: Study) -> Iterator[str]:
    results = record.results
    if model := results.get("validated"):
        trained = f", trained at {', '.join(model['trained_at'])}," * bool(model["trained_at"])
        yield f"The model {model['name'] or 'given'} (SHA-256 {model['sha256'][:12]}){trained} was applied as it stood."
    if kinds := sorted({each["method"] for each in results.get("performance", {}).values()}):
        yield f"Performance was estimated by {' and '.join(kinds)} validation, with 95% intervals."
        first = next(iter(results["performance"].values()))
        splits = ["site"] * (len(first["sites"]) > 1) + [first["by"]] * bool(first["groups"])
        yield "Its measures were discrimination, calibration and, for a risk, net benefit."
        if splits:
            yield f"They are also given by {' and by '.join(splits)}."
    if "validation" in results:
        yield f"{study.learner.holdout:.0%} of the patients were held out of training, for internal validation."
    elif not kinds and not study.learner.describes:
        yield "The model was not validated in this run."
