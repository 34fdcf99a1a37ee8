"""From a study to the plan of its runs."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

from careveil.errors import InputError
from careveil.federation.censoring import censoring_stage
from careveil.federation.plan import RunPlan, make_plan
from careveil.federation.stages import Recipe, State, SumStage
from careveil.learner_registry import load
from careveil.learners import updating
from careveil.learners.evaluation.evidence import ignored, ignoring_unseen, untrained, withholding_unfollowed
from careveil.learners.evaluation.validation import validating, validation_figures
from careveil.learners.stages.flow import flow_results, flow_stage
from careveil.learners.stages.life_table import LifeTable
from careveil.learners.stages.moments import describing
from careveil.learners.statistics import cohort_statistics
from careveil.model import Model
from careveil.study import Study


def plan_for(study: Study, *, update: bool = False) -> RunPlan:
    """The plan of a run of `study`: a fit by the built-in learner that it names, or an `update` of its model."""
    return _plan_for(study.model_dump_json(exclude_unset=True), update)


@lru_cache(maxsize=32)
def _plan_for(study_json: str, update: bool) -> RunPlan:
    study = Study.model_validate_json(study_json)
    if not update:
        return _completed(study, load(study.learner.spec.recipe)(study))
    if not updating.can_update(study):
        raise InputError(f"{study.name} can only be fitted anew, and not updated")
    recipe = updating.recipe(study)
    return replace(make_plan(study, replace(recipe, stages=(censoring_stage(study), *recipe.stages))), update=True)


def plan_with(study: Study, recipe: Recipe) -> RunPlan:
    """The plan for a researcher's own recipe, which only a simulation runs.

    Results and validation need the cohort's statistics and an event's life table, so those stages come first, unless
    the recipe has them.
    """
    if not isinstance(recipe, Recipe):
        raise InputError(f"a recipe is a function from a study to a Recipe, and this gave a {type(recipe).__name__}")
    own, share = {stage.name for stage in recipe.stages}, sum(stage.share for stage in recipe.stages) or 1
    needed = describing(study, 0.2 * share), LifeTable(study).stage(0.1 * share)
    return _completed(study, replace(recipe, stages=(*(it for it in needed if it.name not in own), *recipe.stages)))


def _completed(study: Study, recipe: Recipe) -> RunPlan:
    """The recipe's stages, after any flow and estimate of censoring and before validation on the held-out patients."""

    def fitted(state: State) -> Model:
        return ignoring_unseen(study, state, recipe.model(state))

    def model(state: State) -> Model:
        return withholding_unfollowed(study, state, fitted(state))

    def results(state: State) -> dict[str, Any]:
        found = cohort_statistics(study, state) | recipe.results(state) | validation_figures(study, state)
        found |= flow_results(study, state) | ignored(study, state)
        found |= {"targets": study.meanings} if study.meanings else {}
        return found | untrained(study, state, found.get("validation", {}))

    flow = flow_stage(
        study, (0.5 if study.learner.spec.counts else 0.03) * (sum(it.share for it in recipe.stages) or 1)
    )
    # Learners that read every row need no estimate of censoring.
    thins = not all(isinstance(stage, SumStage) and stage.censored for stage in recipe.stages) or study.learner.holdout
    stages = flow, *[censoring_stage(study)] * bool(thins), *recipe.stages, validating(study, fitted)
    return make_plan(study, replace(recipe, stages=stages, model=model, results=results))
