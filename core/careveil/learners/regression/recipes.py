"""The recipe of `glm` and `cox`: their stages, their table of coefficients, and the model that predicts from it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from careveil.arrays import Floats
from careveil.errors import InputError
from careveil.features.matrix import horizon_events
from careveil.federation.stages import Recipe, State, SumStage
from careveil.learners.regression.exact import ExactFit, exact_stage
from careveil.learners.regression.families import MEASURES, Estimates, Regression
from careveil.learners.regression.private import PrivateFit, private_stages
from careveil.learners.regression.terms import Terms
from careveil.learners.stages.life_table import LifeTable
from careveil.learners.stages.moments import describing
from careveil.learners.stages.objective import Objective
from careveil.learners.stages.scaling import Scaling, outputs_of
from careveil.learners.stages.unseen import ESTIMATED
from careveil.model import Model
from careveil.study import Study

_ROUNDS = 12
"""Of a whole run without differential privacy."""
_MAX_ENTRIES = 300**2


def recipe(study: Study) -> Recipe:
    assert Objective(study, study.learner.spec).losses
    terms, table, numbers = Terms(study), LifeTable(study), range(len(study.targets))
    if len(numbers) * len(terms) ** 2 > _MAX_ENTRIES:
        most = int((_MAX_ENTRIES / len(numbers)) ** 0.5)
        raise InputError(f"{study.learner.name} takes {most} terms here, and the study has {len(terms):,}; use fewer")
    if study.privacy.input_noise is not None:
        raise InputError("noise on the features would bias the coefficients; remove privacy.input_noise")
    fits: list[ExactFit] | list[PrivateFit]
    if study.privacy.epsilon is None:
        others = 1 + sum(map(bool, (table.events, horizon_events(study), study.learner.holdout)))
        fits = [ExactFit(terms, number) for number in numbers]
        fitting: tuple[SumStage, ...] = (exact_stage(fits, study.learner.rounds or _ROUNDS - others),)
    else:
        fits = [PrivateFit(terms, number) for number in numbers]
        *earlier, last = private_stages(fits)
        fitting = (*earlier, replace(last, end=partial(_with_estimated_columns, fits)))
    return Recipe(
        stages=(describing(study, 0.07), table.stage(0.03), *fitting),
        start=lambda current: {},
        model=partial(_model, fits),
        results=lambda state: table.results(state) | _results(fits, state),
    )


def _with_estimated_columns(fits: Sequence[PrivateFit], state: State) -> State:
    """A column that seemed to be constant stays in the table and the model if it has an interval, else in neither."""
    mains, found = fits[0].terms.mains, (fit.estimates(state) for fit in fits)
    has_interval = np.any([it.identified & np.isfinite(it.errors) for it in found], axis=0)[1 : len(mains) + 1]
    return state | {ESTIMATED: np.array([term.column for term in mains])[has_interval]}


def _coefficients(fit: Regression, found: Estimates, state: State) -> Floats:
    """Scores x terms, in the features' and the target's own units. An event has a score for each of its times."""
    centre, scale = fit.unit(state)
    rows = np.tile(fit.terms.in_units(state) @ found.weights * scale, (len(found.hazards), 1))
    rows[:, 0] += centre + np.log(found.hazards)
    return rows


def _model(fits: Sequence[ExactFit | PrivateFit], state: State) -> Model:
    terms = fits[0].terms
    scaling = Scaling.of(terms.study, state)
    return Model.from_layers(
        terms.layers(np.vstack([_coefficients(fit, fit.estimates(state), state) for fit in fits])),
        (scaling.layout.low, scaling.layout.high),
        outputs=[
            output
            for fit in fits
            for output in outputs_of({fit.name: fit.target}, "log" if fit.family == "poisson" else "identity")
        ],
        fill=scaling.fill,
        names=scaling.layout.names,
    )


def _results(fits: Sequence[ExactFit | PrivateFit], state: State) -> dict[str, Any]:
    """`coefficients`, in which a figure that the cohort cannot support is None, and `regression`, which says why."""
    table: list[dict[str, Any]] = []
    about: dict[str, dict[str, Any]] = {}
    for fit in fits:
        found = fit.estimates(state)
        scores = _coefficients(fit, found, state)
        estimates = np.where(found.identified, scores[0], np.nan)
        errors = np.where(found.identified, found.errors * fit.unit(state)[1], np.nan)
        reach = found.quantile * errors
        columns = {"estimate": estimates, "se": errors, "low": estimates - reach, "high": estimates + reach}
        table += [
            {"target": fit.name, "term": term}
            | {name: float(values[at]) if np.isfinite(values[at]) else None for name, values in columns.items()}
            for at, term in enumerate(fit.terms.names)
            if at or fit.family != "cox"
        ]
        about[fit.name] = {"family": fit.family, "measure": MEASURES[fit.family], "reference": fit.terms.references}
        about[fit.name] |= found.details | {"notes": found.notes}
        if fit.family == "cox":
            hazards = zip(fit.target.days, np.exp(np.minimum(scores[:, 0], 700)).tolist(), strict=True)
            about[fit.name] |= {"baseline": [{"days": days, "cumulative_hazard": it} for days, it in hazards]}
    return {"coefficients": table, "regression": about}
