"""Making the cloud's stores what the site's record says that they are."""

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress

from sqlalchemy import select

from careveil.errors import CareveilError, NotFoundError
from careveil_edge.service import Edge
from careveil_edge.stores.changes import new_edition
from careveil_edge.stores.remote import STORES, holdings
from careveil_edge.stores.rows import Edition, edition_of
from careveil_edge.stores.tables import padded_stores, stores
from careveil_edge.uplink.client import NotJoinedError

log = logging.getLogger(__name__)


def upload(edge: Edge, name: str, track: Callable[[list[str]], Iterable[str]] = iter) -> tuple[Edition, int]:
    """The store's present edition, which the cloud holds whole on return, and how many blocks that took."""
    tidy(edge)
    edition = edition_of(edge, name)
    return edition, edition.remote.upload(track)


def erase(edge: Edge) -> None:
    """Returns only once the cloud has confirmed that it holds no block but those of the site's present editions."""
    try:
        behind = tidy(edge)
    except NotJoinedError:
        return
    remotes = [edition_of(edge, name).remote for name in behind]
    for remote in remotes:
        with suppress(NotFoundError):
            remote.declare()
    with edge.database.write() as connection:
        edge.audit.record(connection, "worker", "store.erasure-confirmed")
    for remote in remotes:
        try:
            remote.upload()
        except CareveilError as error:
            log.warning("the store of %s lacks blocks until it is next uploaded or trained on: %s", remote.study, error)


def tidy(edge: Edge) -> list[str]:
    """Delete the cloud's stores that the site does not list, and name those of which it has another edition."""
    # In this order, so that a store that another process is just beginning is not taken for an unlisted one.
    held = {store.id: store.edition for store in holdings(edge).stores}
    with edge.database.write() as connection:
        own = connection.execute(select(*stores.c["id", "name", "edition"])).all()
        listed = {*connection.scalars(select(padded_stores.c.id)), *(store.id for store in own)}
        for store in own:
            if held.get(store.id, 0) > store.edition:  # The site was restored from a backup.
                new_edition(connection, store.id)
    for unlisted in sorted(held.keys() - listed):
        with suppress(NotFoundError):
            edge.uplink.send("DELETE", f"{STORES}/{unlisted}", kind="control")
    return [store.name for store in own if held.get(store.id, store.edition) != store.edition]
