"""The coordinator's side of a run: an immutable value that each total turns into the next."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from careveil.arrays import Floats, Ints
from careveil.errors import ConflictError, InputError, RefusedError
from careveil.federation.fixed_point import from_fixed
from careveil.federation.messages import Position
from careveil.federation.plan import Plan
from careveil.federation.stages import FINISHED, LocalStage, State, SumStage, Total

if TYPE_CHECKING:
    from careveil.model import Model

_SUMMED = "_stage_summed"
_LOST = "_stage_lost"


@dataclass(frozen=True)
class Coordinator:
    """It sees only totals, and holds only what follows from them."""

    plan: Plan
    position: Position

    @classmethod
    def start(cls, plan: Plan, current: "Model | None" = None) -> Self:
        """A new run, from nothing or from the study's current model."""
        state = plan.rounds[0].stage.begin(plan.recipe.start(current) | {"round": np.array(0)})
        return cls(plan, Position(plan.digest, number=1, round=0, turn=0, state=state))

    @classmethod
    def from_bytes(cls, plan: Plan, content: bytes) -> Self:
        return cls(plan, Position.from_bytes(content, plan.digest))

    def to_bytes(self) -> bytes:
        return self.position.to_bytes()

    @property
    def done(self) -> bool:
        return self.position.round >= len(self.plan.rounds)

    @property
    def number(self) -> int:
        """The number of the sum now wanted, from 1. It never repeats within a run."""
        return self.position.number

    @property
    def stage(self) -> str:
        """What the run is doing, in a word."""
        return "done" if self.done else self.plan.rounds[self.position.round].stage.name

    @property
    def size(self) -> int:
        """The length of each site's contribution to the sum now wanted."""
        return self.plan.size(self.position.round, self.position.state)

    def request(self) -> bytes:
        """What every site is asked."""
        public = {name: array for name, array in self.position.state.items() if not name.startswith("_")}
        return replace(self.position, state=public).to_bytes()

    def advance(self, total: Ints, sites: int) -> Self:
        """The run after the sum of `sites` contributions."""
        if self.done:
            raise ConflictError("the run has ended")
        if total.shape != (self.size,):
            raise InputError(f"the sum has {total.size} entries where {self.size} were asked for")
        planned, state, values = self.plan.rounds[self.position.round], self.position.state, from_fixed(total)
        if isinstance(planned.stage, LocalStage):
            if values[-1] > 0:
                state = planned.stage.update(state, values[:-1] / values[-1])
        else:
            state = planned.stage.update(state, self._totals(planned.stage, values, sites))
        state = state | {_SUMMED: np.array(True)}
        if planned.in_turn and self.position.turn + 1 < sites and FINISHED not in state:
            turn = self.position.turn + 1
            return replace(self, position=replace(self.position, number=self.number + 1, turn=turn, state=state))
        return self._next_round(state)

    def abandon(self) -> Self:
        """The run after a site dropped out of a sum. Others may have answered, so the planned round is used up."""
        if not self.plan.private:
            raise RefusedError("without differential privacy, a sum repeated without one site would reveal that site")
        return self._next_round(self.position.state)

    def model(self) -> "Model":
        """The model so far, with its study."""
        if _LOST in self.position.state:
            stage = self.plan.rounds[int(self.position.state[_LOST])].stage.name
            raise RefusedError(f'sites dropped out of every "{stage}" round, so there is no model; start a new run')
        return replace(self.plan.recipe.model(self.position.state), study=self.plan.study)

    def results(self) -> dict[str, Any]:
        """What the run found besides the model, as JSON values: cohort statistics, validation, curves."""
        return {} if _LOST in self.position.state else self.plan.recipe.results(self.position.state)

    def _totals(self, stage: SumStage, values: Floats, sites: int) -> dict[str, Total]:
        parts = stage.parts(self.position.state)
        noise = self.plan.site_noise(self.position.round, sites) * math.sqrt(sites)
        totals, offset = {}, 0
        for name, factor in self.plan.factors(parts).items():
            size = math.prod(parts[name].shape)
            totals[name] = Total(values[offset : offset + size].reshape(parts[name].shape) / factor, noise / factor)
            offset += size
        return totals

    def _next_round(self, state: State) -> Self:
        rounds = self.plan.rounds
        planned = rounds[self.position.round]
        following = planned.following if FINISHED in state else self.position.round + 1
        if following < planned.following:
            state = state | {"round": np.array(following - (planned.following - planned.stage.rounds))}
        elif _SUMMED not in state and planned.essential:
            # No later round could make up for it, so nothing more is asked of the sites.
            following, state = len(rounds), state | {_LOST: np.array(self.position.round)}
        else:
            state = planned.stage.end({name: state[name] for name in state if name not in (FINISHED, _SUMMED)})
            if following < len(rounds):
                state = rounds[following].stage.begin(state | {"round": np.array(0)})
        return replace(self, position=Position(self.plan.digest, self.number + 1, following, 0, state))
