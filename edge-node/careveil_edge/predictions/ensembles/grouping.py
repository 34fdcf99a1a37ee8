"""Which of the site's models answer the same question, so that each can be counted once in one prediction."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from sqlalchemy import Connection

from careveil.features.answers import answers_of
from careveil.model import Model, Output
from careveil.site_models.ensemble import Member
from careveil.study import Study
from careveil_edge import models
from careveil_edge.model_list import HeldModel, held_models

_ASKED = {"cohort", "horizon_days", "tolerance_days", "features", "targets"}


@dataclass(frozen=True)
class ModelGroup:
    """A cohort, its features and its targets, whatever the studies that have them are called."""

    name: str
    study: Study
    given: list[Member] = field(default_factory=list)
    """The cloud's models, those that the site runs itself first."""

    @property
    def given_ids(self) -> str:
        return " ".join(member.id for member in self.given)


@dataclass(frozen=True)
class UngroupedModel:
    """A model that takes part in no prediction."""

    member: Member
    study: Study | None
    why: str


def group_models(connection: Connection, own_studies: Iterable[Study]) -> tuple[list[ModelGroup], list[UngroupedModel]]:
    groups: dict[str, ModelGroup] = {}
    ungrouped: list[UngroupedModel] = []
    files: dict[str, str] = {}
    for held in sorted(held_models(connection), key=lambda held: held.serving == "hosted"):
        member, study, outputs = _opened(connection, held)
        first = files.setdefault(held.provenance.get("file_sha256", held.sha256), held.id)
        if study is None or sum(output.columns for output in outputs) != len(answers_of(study)):
            ungrouped.append(UngroupedModel(member, study, "It has no study that says how to read a stored patient."))
        elif study.genome:
            ungrouped.append(UngroupedModel(member, study, "It answers by itself, on a patient's Tumour type tab."))
        elif first != held.id:
            ungrouped.append(UngroupedModel(member, study, f"It is the same model as {first}, which is counted once."))
        elif member.model is None and any(output.only_decides for output in outputs):
            ungrouped.append(UngroupedModel(member, study, "It gives a class alone, which cannot be combined."))
        else:
            _group(groups, study).given.append(member)
    for study in own_studies:
        _group(groups, study)
    return list(groups.values()), ungrouped


def _group(groups: dict[str, ModelGroup], study: Study) -> ModelGroup:
    name = hashlib.sha256(study.model_dump_json(include=_ASKED, exclude_defaults=True).encode()).hexdigest()
    return groups.setdefault(name, ModelGroup(name, study))


def _opened(connection: Connection, held: HeldModel) -> tuple[Member, Study | None, Sequence[Output]]:
    content, surrogates = models.content(connection, held.name), models.surrogates(connection, held.name)
    if held.serving == "hosted":
        from careveil import he

        spec = he.Spec.from_bytes(content)
        return Member(held.id, None, held.provenance, surrogates, spec.study), spec.study, spec.outputs
    model = Model.from_bytes(content)
    provenance = {**model.provenance, **held.provenance}
    return Member(held.id, model, provenance, surrogates, model.study), model.study, model.outputs
