"""A run's plan: every round that it may have, with its noise, and the cost of them all.

It follows from the study alone, so each site works it out for itself and takes nobody's word for it.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from careveil.aggregation import MAX_SITES
from careveil.arrays import Floats
from careveil.errors import InputError, RefusedError
from careveil.features import columns
from careveil.federation.stages import LocalStage, Part, Recipe, Stage, State, SumStage, site_names
from careveil.privacy import accounting
from careveil.privacy.accounting import Release
from careveil.study import Study

_SITES_WITHOUT_DP = 3


@dataclass(frozen=True)
class Round:
    stage: Stage
    noise: float
    """The noise over the most that one patient can add; 0 without differential privacy."""
    following: int
    """The first round of the next stage."""

    @property
    def held_out(self) -> bool:
        return isinstance(self.stage, SumStage) and self.stage.held_out

    @property
    def assessed(self) -> bool:
        return isinstance(self.stage, SumStage) and self.stage.assessed

    @property
    def by_site(self) -> bool:
        return isinstance(self.stage, SumStage) and self.stage.by_site

    @property
    def essential(self) -> bool:
        return isinstance(self.stage, LocalStage) or not (self.stage.optional or self.stage.held_out)

    @property
    def in_turn(self) -> bool:
        return isinstance(self.stage, LocalStage) and self.stage.in_turn


@dataclass(frozen=True)
class RunPlan:
    study: Study
    recipe: Recipe
    rounds: tuple[Round, ...]
    update: bool = False
    """It reads only the training patients whom the study has not used, and improves its current model."""

    @property
    def counts_flow(self) -> bool:
        """Whether patients who are assessed and left out are read too."""
        return self.study.counts_flow and not self.update

    @cached_property
    def digest(self) -> str:
        return self.study.digest

    @property
    def learner(self) -> str:
        """The learner's name, also where the study leaves it to the kinds of its targets."""
        names = dict.fromkeys(target.usual_learner for target in self.study.targets.values())
        return self.study.learner.name or " and ".join(names)

    @property
    def private(self) -> bool:
        return self.study.privacy.epsilon is not None

    @property
    def by_site(self) -> bool:
        return any(each.by_site for each in self.rounds)

    @property
    def least_sites(self) -> int:
        """The smallest sum that a hospital takes part in."""
        return max(self.study.privacy.min_sites, 1 if self.private else _SITES_WITHOUT_DP)

    @property
    def work(self) -> int:
        """Roughly, in steps times weights. A sum counts as one step over the columns."""
        inputs = len(columns(self.study))
        weights = sum(a * b for a, b in pairwise((inputs, *(self.study.learner.network.hidden or (16,)), 1)))
        return sum(it.stage.steps * weights if isinstance(it.stage, LocalStage) else inputs for it in self.rounds)

    @cached_property
    def cost(self) -> Floats:
        """What the run costs each patient, as Renyi DP at `accounting.ORDERS`. Infinite without DP."""
        if not self.private:
            return np.full(len(accounting.ORDERS), np.inf)
        return np.maximum(*(accounting.renyi_cost(group) for group in self._releases()))

    @cached_property
    def epsilon(self) -> float | None:
        """The run's guarantee at the study's delta, which is at most the study's epsilon."""
        return self._epsilon(sites=1)

    @cached_property
    def epsilon_at_two_sites(self) -> float | None:
        """The guarantee for a patient who is known at two of the sites."""
        return self._epsilon(sites=2)

    @property
    def guarantee(self) -> str:
        """What the run protects, for the person who approves it."""
        privacy = self.study.privacy
        if self.private:
            text = (
                f"Differential privacy for all of one patient's rows at one site: epsilon {self.epsilon:.3g}, delta "
                f"{privacy.delta:g} (epsilon {self.epsilon_at_two_sites:.3g} for a patient known at two sites)."
            )
        else:
            text = "No differential privacy: totals, and differences between runs, can reveal individuals."
        if self.by_site:
            text += " Figures about each site are released under its name"
            text += ", and each site adds the full noise to its own." if self.private else "."
        if self.update:
            text += " This run updates the model with patients whom the study has not used, and only they pay."
        if self.counts_flow and self.private:
            text += " Patients who are assessed and left out are counted for the flow diagram, so they pay too."
        if privacy.input_noise is not None:
            text += (
                f" Each feature value has Laplace noise at epsilon {privacy.input_noise:g}, which adds up over a "
                "patient's values and hides neither targets nor who took part. Held-out patients' values get none."
            )
        if privacy.svt is not None:
            text += " The sparse vector filter gives a patient no guarantee, whatever its epsilon."
        return text

    def check_for_hospitals(self) -> None:
        """Refuse what only `simulate` may run."""
        if self.study.privacy.svt is not None:
            raise RefusedError("the SVT filter protects no patient, so only `simulate` runs it; remove privacy.svt")
        if not self.private and self.by_site:
            raise RefusedError(
                "a figure about one site needs differential privacy; set privacy.epsilon, or by_site: false"
            )
        if not self.private and any(each.in_turn for each in self.rounds):
            raise RefusedError(
                "sites that take turns reveal their own updates, which needs differential privacy; set privacy.epsilon"
            )

    def size(self, round: int, state: State) -> int:
        """The length of a contribution. Local training adds the site's weight to its change."""
        stage = self.rounds[round].stage
        if isinstance(stage, LocalStage):
            return stage.size(state) + 1
        size = sum(math.prod(part.shape) for part in stage.parts(state).values())
        return len(site_names(state)) * (size + 1) if stage.by_site else size

    def factors(self, parts: Mapping[str, Part]) -> dict[str, float]:
        """What each part is multiplied by, so that all of one patient's clipped parts together have norm 1 at most."""
        if not self.private:
            return dict.fromkeys(parts, 1.0)
        if not all(0 < part.clip < math.inf and 0 < part.share < math.inf for part in parts.values()):
            raise RefusedError("a round's clipping bounds and shares must be positive and finite")
        whole = sum(part.share for part in parts.values())
        return {name: math.sqrt(part.share / whole) / part.clip for name, part in parts.items()}

    def site_noise(self, round: int, sites: int) -> float:
        """The noise that each of `sites` adds to a sum."""
        if not 1 <= sites <= MAX_SITES:
            raise RefusedError(f"a sum takes 1 to {MAX_SITES} sites, not {sites}")
        if self.rounds[round].by_site:
            return self.rounds[round].noise
        return accounting.shared_noise(self.rounds[round].noise, sites, self.study.privacy.colluders)

    def _releases(self) -> tuple[list[Release], list[Release]]:
        """Those that read the training patients, and those that read the held-out ones. The flow reads both."""
        firsts = {each.following: each for each in self.rounds}.values()
        training, held_out = (
            [_release(each.stage, each.noise) for each in firsts if each.held_out == held or each.assessed]
            for held in (False, True)
        )
        return training, held_out

    def _epsilon(self, sites: int) -> float | None:
        if not self.private:
            return None
        # A patient at two sites moves a shared sum twice as far. Local training is noised at each site apart, so
        # there the two compose.
        groups = [
            [
                Release(each.noise, each.count * sites, each.sampling_rate)
                if each.sampling_rate < 1
                else Release(each.noise / sites, each.count)
                for each in group
            ]
            for group in self._releases()
        ]
        if sites > 1:
            groups.append([each for group in self._releases() for each in group])
        return max(accounting.spent(group, self.study.privacy.delta) for group in groups)


def make_plan(study: Study, recipe: Recipe) -> RunPlan:
    """Spread the study's budget over the recipe's stages."""
    stages = [stage for stage in recipe.stages if stage.rounds > 0]
    if study.privacy.svt is not None and (
        study.privacy.epsilon is not None or not any(isinstance(stage, LocalStage) for stage in stages)
    ):
        raise InputError("privacy.svt filters FedAvg updates in place of DP; it needs a network and `epsilon: none`")
    rounds: list[Round] = []
    for stage, noise in zip(stages, _noises(study, stages), strict=True):
        rounds += [Round(stage, noise, len(rounds) + stage.rounds)] * stage.rounds
    return RunPlan(study, recipe, tuple(rounds))


def _noises(study: Study, stages: list[Stage]) -> list[float]:
    epsilon, delta = study.privacy.epsilon, study.privacy.delta
    if epsilon is None:
        return [0.0] * len(stages)
    whole = accounting.gaussian_noise(epsilon, delta)
    held = [isinstance(stage, SumStage) and stage.held_out for stage in stages]
    shares = {side: sum(s.share for s, h in zip(stages, held, strict=True) if h == side) for side in (False, True)}
    # What the flow takes of the training patients' budget, it also takes of the held-out ones'.
    flow = sum(stage.share for stage in stages if isinstance(stage, SumStage) and stage.assessed)
    shares[True] /= 1 - flow / shares[False]
    noises = [whole * math.sqrt(s.rounds * shares[h] / s.share) for s, h in zip(stages, held, strict=True)]
    local = [stage for stage in stages if isinstance(stage, LocalStage)]
    if not local:
        return noises
    if len({stage.sampling_rate for stage in local}) > 1:
        raise ValueError("the local stages of a recipe must share one sampling rate")
    sums = [_release(s, n) for s, n, h in zip(stages, noises, held, strict=True) if isinstance(s, SumStage) and not h]
    steps = sum(stage.rounds * stage.steps for stage in local)
    sampled = accounting.sampled_noise(epsilon, delta, sums, steps, local[0].sampling_rate)
    if math.isinf(sampled):
        raise InputError(f"epsilon {epsilon:g} is too small for this learner; raise it, or choose a linear learner")
    return [sampled if isinstance(stage, LocalStage) else noise for stage, noise in zip(stages, noises, strict=True)]


def _release(stage: Stage, noise: float) -> Release:
    if isinstance(stage, LocalStage):
        return Release(noise, stage.rounds * stage.steps, stage.sampling_rate)
    return Release(noise, stage.rounds)
