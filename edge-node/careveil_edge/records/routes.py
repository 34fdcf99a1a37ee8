"""The gateway's way into the record store. Its token names the user on whose behalf it calls."""

from collections import Counter

import msgspec
from apiflask import APIBlueprint
from flask import request
from pydantic import BaseModel

from careveil.contracts.data_quality import HeldCounts, SentConcepts
from careveil.contracts.patients import Death
from careveil.facts import Batch
from careveil.roles import Role
from careveil.service.access import current_user, requires
from careveil.study.schema import DEATH
from careveil.wire.reading import reading
from careveil_edge.records import facts
from careveil_edge.service import Edge

blueprint = APIBlueprint("records", __name__, url_prefix="/api/v1")

_BATCH = msgspec.msgpack.Decoder(Batch)


class StoredBatch(BaseModel):
    changed: int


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
