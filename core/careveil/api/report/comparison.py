"""One learner trained in each of the ways that hospitals could train it, and judged on the same held-out patients."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from careveil.errors import InputError
from careveil.features import Matrix
from careveil.federation.coordinator import Coordinator
from careveil.federation.participant import Participant
from careveil.federation.plan import RunPlan
from careveil.federation.simulation import draw_held_out, participants, pooled, simulate_run
from careveil.federation.stages import Rows
from careveil.learners.evaluation.judging import exact_figures
from careveil.learners.plans import plan_for
from careveil.model import Model
from careveil.study import Learner, Privacy, Study, amended

_MAX_SNAPSHOTS = 40


@dataclass(frozen=True)
class Trained:
    name: str
    way: Literal["alone", "federated", "private", "pooled"]
    model: Model
    rounds: int
    snapshots: dict[int, Model]
    """The model on the way, by the number of rounds so far."""


@dataclass(frozen=True)
class Comparison:
    study: Study
    private: RunPlan
    trained: list[Trained]
    training: Rows
    held_out: Rows
    sites: dict[str, Participant]

    @cached_property
    def figures(self) -> list[dict[str, Any]]:
        """The exact figures of each model, for each target that the pooled one predicts. None where it gives none."""
        found = [exact_figures(each.model, self.held_out, self.training) for each in self.trained]
        blank = {name: it | {"model": dict.fromkeys(it["model"])} for name, it in found[0].items()}
        return [blank | {name: it for name, it in each.items() if name in blank} for each in found]


def compare(
    study: Study,
    matrices: Mapping[str, Matrix],
    advance: Callable[[], None] = lambda: None,
    ids: Sequence[Sequence[str]] | None = None,
) -> Comparison:
    """A study without differential privacy is compared with itself at the default budget."""
    held = draw_held_out(list(matrices.values()), study.learner.holdout or Learner().holdout, ids)

    def plan(**privacy: object) -> RunPlan:
        return plan_for(amended(study, learner={"holdout": 0}, privacy={"aggregation": "masked", **privacy}))

    exact = plan(epsilon=None, input_noise=None, svt=None)
    filtered = study.privacy.svt or study.privacy.input_noise
    private = plan() if filtered else plan(epsilon=study.privacy.epsilon or Privacy().epsilon)
    sites = dict(zip(matrices, participants(exact, list(matrices.values()), held), strict=True))
    everyone = pooled(exact, list(matrices.values()), held)
    if not len(everyone.held_out.x) or not len(everyone.training.x):
        raise InputError("there are too few patients to hold some out, which the report needs")

    def train(name: str, way: Literal["alone", "federated", "private", "pooled"], group: list[Participant]) -> Trained:
        snapshots: dict[int, Model] = {}

        def watch(coordinator: Coordinator) -> None:
            if way in ("federated", "private") and coordinator.stage == "training":
                spacing = 1 + coordinator.number // _MAX_SNAPSHOTS
                if coordinator.number % spacing == 0:
                    snapshots[coordinator.number - 1] = coordinator.model()

        run = simulate_run(group, watch=watch)
        advance()
        return Trained(name, way, run.model, run.rounds, snapshots | {run.rounds: run.model})

    label = f"Private, epsilon {private.epsilon:.3g}" if private.private else "With noise, no guarantee"
    trained = [
        train("Pooled", "pooled", [everyone]),
        train("Federated", "federated", list(sites.values())),
        train(label, "private", participants(private, list(matrices.values()), held)),
        *(train(f"{name} alone", "alone", [site]) for name, site in sites.items() if len(site.training.x)),
    ]
    return Comparison(study, private, trained, everyone.training, everyone.held_out, sites)
