"""The level and scale of the scores of trees and networks, which clipping stretches and noise shrinks."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from careveil.arrays import Floats
from careveil.federation.stages import Rows, State, SumStage
from careveil.learners.calibration import calibrating
from careveil.learners.objective import Objective
from careveil.learners.scaling import Scaling
from careveil.privacy.clipping import Patients
from careveil.study import Study

_MADE_UP_ROWS = 500


def rescaling(study: Study, share: float, scores: Callable[[State, Rows], Floats]) -> SumStage:
    """Fits a slope and an intercept to each of the model's `scores`. It has no rounds without differential privacy."""
    objective = Objective(study, None)
    stage = calibrating(objective, share, lambda state, rows: scores(state, rows) - state["weights"][:, -1])

    def begin(state: State) -> State:
        # Where the scores lie only sets the units of the fit, so rows made up from the noised moments will do.
        layout, generator = Scaling.of(study, state).layout, np.random.default_rng(0)
        mean, variance = (state[name][: len(layout.low)] for name in ("mean", "variance"))
        shape = (_MADE_UP_ROWS, len(mean))
        x = np.where(layout.indicator, generator.random(shape) < mean, generator.normal(mean, np.sqrt(variance), shape))
        unknown = np.full((_MADE_UP_ROWS, len(study.targets)), np.nan)
        rows = Rows(np.clip(x, layout.low, layout.high), unknown, unknown, Patients(np.arange(len(x))), private=True)
        found = scores(state, rows)
        located = {"weights": found.mean(axis=0)[:, None], "score_spread": found.std(axis=0)}
        return stage.begin(objective.first_state(state) | located | {"gradient_size": np.array(0.7)})

    return replace(stage, rounds=5 if stage.rounds else 0, begin=begin)


def rescaled(state: State, scores: int) -> tuple[Floats, Floats]:
    """What each score is to be multiplied by, and what is then added."""
    if "calibration" not in state:
        return np.ones(scores), np.zeros(scores)
    slope, middle = state["calibration"].T
    return slope, middle - slope * state["weights"][:, -1]
