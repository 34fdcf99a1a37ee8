"""The site's stores as its admin sees them."""

from dataclasses import dataclass
from typing import Literal

from sqlalchemy import func, select

from careveil.encrypted_training.messages import Held
from careveil.errors import UnavailableError
from careveil_edge.jobs.tables import jobs
from careveil_edge.service import Edge
from careveil_edge.stores.changes import ERASE
from careveil_edge.stores.remote import holdings
from careveil_edge.stores.tables import stored_rows, stores, trainings


@dataclass(frozen=True)
class Listed:
    study: str
    rows: int
    patients: int
    cloud: Literal["whole", "incomplete", "unknown"]
    """Whether the cloud has exactly these rows."""
    size: int | None
    training: str | None
    steps: int | None
    outcome: str | None


@dataclass(frozen=True)
class Listing:
    stores: list[Listed]
    used: int | None
    """Bytes, padded stores included. Like `quota`, None if the cloud does not answer."""
    quota: int | None
    erasure_pending: bool


def list_stores(edge: Edge) -> Listing:
    try:
        cloud = holdings(edge)
    except UnavailableError:
        cloud = None
    held = {store.id: store for store in cloud.stores} if cloud else {}
    counts = select(func.count(), func.count(stored_rows.c.patient.distinct()))
    query = select(*stores.c["id", "name", "edition"], *trainings.c["state", "steps", "outcome"]).outerjoin(trainings)
    listed = []
    with edge.database.read() as connection:
        for store in connection.execute(query.order_by(stores.c.name)).all():
            rows, patients = connection.execute(counts.where(stored_rows.c.store == store.id)).one()
            there = held.get(store.id, Held(store.id, -1, 0, 0, 0))
            is_whole = there.edition == store.edition and not there.lacking
            listed.append(
                Listed(
                    study=store.name,
                    rows=rows,
                    patients=patients,
                    cloud="unknown" if cloud is None else "whole" if is_whole else "incomplete",
                    size=there.size if cloud else None,
                    training=store.state,
                    steps=store.steps,
                    outcome=store.outcome or None,
                )
            )
        is_pending = connection.scalar(select(jobs.c.kind).filter_by(kind=ERASE)) is not None
    return Listing(listed, cloud.used if cloud else None, cloud.quota if cloud else None, is_pending)
