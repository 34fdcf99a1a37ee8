"""Gradient-boosted trees from summed histograms."""

from careveil.errors import InputError
from careveil.federation.stages import Recipe
from careveil.learners.moments import describing
from careveil.learners.rescaling import rescaling
from careveil.learners.trees.boosting import Boosting
from careveil.learners.trees.histograms import histogram_stages
from careveil.learners.trees.private import private_stage
from careveil.study import Study

_DESCRIBING_SHARE = 0.1
_RESCALING_SHARE = 0.07


def recipe(study: Study) -> Recipe:
    if study.learner.rounds is not None:
        raise InputError("the rounds of trees follow from their number; replace learner.rounds by learner.trees.count")
    boosting = Boosting(study)
    assert boosting.objective.losses
    private = study.privacy.epsilon is not None
    growing = (
        (private_stage(boosting, 1 - _DESCRIBING_SHARE - _RESCALING_SHARE),) if private else histogram_stages(boosting)
    )
    return Recipe(
        stages=(describing(study, _DESCRIBING_SHARE), *growing, rescaling(study, _RESCALING_SHARE, boosting.scores)),
        start=boosting.carried_over,
        model=boosting.model,
    )
