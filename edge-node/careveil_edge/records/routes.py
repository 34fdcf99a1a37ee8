"""The gateway's way into the record store. Its token names the user on whose behalf it calls."""

from collections import Counter

import msgspec
from apiflask import APIBlueprint
from flask import request
from pydantic import BaseModel

from careveil.contracts.data_quality import HeldCounts, SentConcepts
from careveil.contracts.patients import Death
from careveil.errors import InputError, NotFoundError
from careveil.facts import Batch
from careveil.roles import Role
from careveil.service.access import current_user, requires
from careveil.study import Study, dump_study
from careveil.study.schema import DEATH
from careveil.wire.reading import reading
from careveil_edge.records import facts, imports
from careveil_edge.service import Edge
from careveil_edge.studies.offers import known_study

blueprint = APIBlueprint("records", __name__, url_prefix="/api/v1")

_BATCH = msgspec.msgpack.Decoder(Batch)


class StoredBatch(BaseModel):
    changed: int


class TableStudy(BaseModel):
    study: str
    """As YAML."""


class TableOptions(BaseModel):
    distinct_patients: bool = False


class Imported(BaseModel):
    rows: int
    patients: int


@blueprint.post("/facts")
@requires(Role.GATEWAY)
@blueprint.output(StoredBatch)
def store_facts() -> StoredBatch:
    """Store a batch of facts, sent as MessagePack. It is on disk when the answer comes."""
    with reading("a version 1 batch of facts in MessagePack"):
        batch = _BATCH.decode(request.get_data())
    return StoredBatch(changed=facts.store_batch(Edge.current(), current_user().name, batch))


@blueprint.post("/facts/counts")
@requires(Role.GATEWAY)
@blueprint.input(SentConcepts)
@blueprint.output(HeldCounts)
def count_held(json_data: SentConcepts) -> HeldCounts:
    """How many of these patients still have each of their concepts. The gateway cannot tell what a correction took."""
    edge = Edge.current()
    with edge.database.read() as connection:
        held = facts.read_facts(connection, json_data.patients).select("patient", "concept").unique()
    edge.audit_now(current_user().name, "facts.count")
    still = [(patient, concept) for patient, concept in held.iter_rows() if concept in json_data.patients[patient]]
    return HeldCounts(patients=len({it for it, _ in still}), concepts=Counter(it for _, it in still))


@blueprint.get("/tables/<name>")
@requires(Role.GATEWAY)
@blueprint.output(TableStudy)
def table_study(name: str) -> TableStudy:
    """The study that a table is for. The gateway sends no column and no word that it does not declare."""
    return TableStudy(study=dump_study(_table_study(name)))


@blueprint.put("/tables/<name>")
@requires(Role.GATEWAY)
@blueprint.input(TableOptions, location="query")
@blueprint.output(Imported)
def import_table(name: str, query_data: TableOptions) -> Imported:
    """Replace a study's table with the one sent as Parquet, whose pseudonyms are in the column `careveil.patient`.

    For a study that the site has not been offered yet, the file's metadata holds its YAML under `careveil.study`.
    """
    edge, user = Edge.current(), current_user().name
    study = _table_study(name, imports.enclosed_study(request.get_data()))
    counts = imports.import_table(edge, user, study, request.get_data(), distinct_patients=query_data.distinct_patients)
    return Imported(**counts)


@blueprint.get("/patients/<pseudonym>/death")
@requires(Role.GATEWAY)
@blueprint.output(Death)
def death(pseudonym: str) -> Death:
    """The gateway keeps no date of death, and needs it to check the date of a paper questionnaire."""
    edge = Edge.current()
    with edge.database.read() as connection:
        known = facts.read_facts(connection, [pseudonym])
    edge.audit_now(current_user().name, "death.read", known["patient"].unique())
    return Death(date=max(known.filter(concept=DEATH)["date"].drop_nulls(), default=None))


def _table_study(name: str, enclosed: Study | None = None) -> Study:
    with Edge.current().database.read() as connection:
        study = enclosed or known_study(connection, name)
    if study is None:
        raise NotFoundError(
            "this site knows no study of that name; name one that it has been offered, or give the study's file"
        )
    if study.reads_facts:
        raise InputError(f'the study "{study.name}" is made from facts, and takes no table')
    return study
