"""Training on a store. Each step is stored before the next is asked for, so any process can go on with it."""

import logging
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import Row, delete, insert, select, update

from careveil.encrypted_training.scales import grid_of
from careveil.errors import CareveilError, ConflictError, InputError, NotFoundError, QuotaError, RefusedError
from careveil.federation.stages import FINISHED, State
from careveil.wire.federation_pb2 import Listed
from careveil_edge.encrypted.model import EncryptedModel
from careveil_edge.models import sealing
from careveil_edge.models import store as models
from careveil_edge.service import Edge
from careveil_edge.stores import mirror
from careveil_edge.stores.rows import Edition, find, state_from_bytes, state_to_bytes
from careveil_edge.stores.tables import stores, trainings
from careveil_edge.training import news

log = logging.getLogger(__name__)

_ABANDONED_SECONDS = 30
_POLL_SECONDS = 2
_PATIENCE_SECONDS = 120
_MOST_SETBACKS = 5


def start(edge: Edge, user: str, name: str, *, attended: bool = False) -> None:
    """Begin a training, unless one is running. The site's worker leaves an `attended` one alone while it advances."""
    with edge.database.write() as connection:
        edge.audit.record(connection, user, "store.train", study=name)
        store, now = find(connection, name), time.time()
        if connection.scalar(select(trainings.c.state).filter_by(store=store.id)) != "running":
            connection.execute(delete(trainings).filter_by(store=store.id))
            begun = {"store": store.id, "state": "running", "started": now, "started_by": user, "outcome": ""}
            position = {"edition": store.edition, "steps": 0, "touched": now if attended else 0}
            connection.execute(insert(trainings), begun | position)


def train(
    edge: Edge, user: str, name: str, *, on_step: Callable[[int], None] = lambda steps: None, patience: float = 600
) -> str:
    """Start or resume the store's training, see it through, and return the model's id."""
    start(edge, user, name, attended=True)
    setbacks = 0
    while (training := _training(edge, name)).state == "running":
        try:
            carry_on(edge, name, on_step=on_step, patience=patience)
        except (ConflictError, NotFoundError):
            # The store has changed here, or the cloud has lost some of it.
            if (setbacks := setbacks + 1) > _MOST_SETBACKS:
                raise
    if training.state == "failed":
        raise RefusedError(f"the training has stopped without a model: {training.outcome}")
    return str(training.outcome)


def run(edge: Edge, stop: threading.Event) -> None:
    """Go on with each training that no process is working on, until `stop` is set."""
    while not stop.wait(_POLL_SECONDS):
        try:
            idle = trainings.c.state == "running", trainings.c.touched < time.time() - _ABANDONED_SECONDS
            with edge.database.read() as connection:
                oldest = select(*stores.c["id", "name"]).join(trainings).where(*idle).order_by(trainings.c.touched)
                store = connection.execute(oldest).first()
            if store is not None:
                with edge.database.write() as connection:
                    connection.execute(update(trainings).filter_by(store=store.id).values(touched=time.time()))
                carry_on(edge, store.name, patience=_PATIENCE_SECONDS)
        except CareveilError as error:
            log.warning("a training on ciphertexts will be tried again: %s", error)
        except Exception:
            log.exception("a training on ciphertexts will be tried again after a fault")


def carry_on(
    edge: Edge, name: str, *, on_step: Callable[[int], None] = lambda steps: None, patience: float = 600
) -> None:
    """Take steps until the training ends, the store changes or another process gets ahead."""
    training = _training(edge, name)
    steps = training.steps

    def save(**values: object) -> bool:
        same = {"store": training.store, "started": training.started, "edition": training.edition, "steps": steps}
        change = update(trainings).filter_by(state="running", **same).values(**values, touched=time.time())
        with edge.database.write() as connection:
            return connection.execute(change).rowcount == 1

    try:
        edition = mirror.upload(edge, name)[0]
        if training.state != "running" or edition.remote.edition != training.edition:
            save(edition=edition.remote.edition, steps=0, progress=None)
            return
        descent, remote = edition.design.descent(edition.examples), edition.remote
        state = state_from_bytes(training.progress) if training.progress else descent.start()
        while FINISHED not in state:
            step = descent.step(state)
            gradient = remote.owner.gradient(remote.reply(step, patience), grid_of(step, edition.examples))
            state = descent.advance(state, step, gradient)
            if not save(steps=steps + 1, progress=state_to_bytes(state)):
                return
            on_step(steps := steps + 1)
        save(state="finished", outcome=_register(edge, edition, state, training.started, patience), progress=None)
    except (InputError, QuotaError, RefusedError) as error:
        # The reason is for the site's own admin. The cloud is told nothing.
        save(state="failed", outcome=str(error), progress=None)


def _register(edge: Edge, edition: Edition, state: State, started: float, patience: float) -> str:
    """Doing it again registers the same bytes, and so the same version."""
    trained = datetime.fromtimestamp(started, UTC).isoformat(timespec="seconds")
    model = edition.design.model(state["weights"], edition.examples).with_provenance(
        trained=trained, steps=int(state["steps"])
    )
    # Serving it once shows that it can be served, and leaves its encrypted weights ready in the cloud.
    EncryptedModel.own(edge, model).scores(model.preprocessing.fill, patience=patience)
    registered = edition.remote.register(sealing.seal(edge, model.to_bytes()))
    listed = Listed(name=registered.name, version=registered.version)
    models.put(edge, edge.uplink.membership.cloud_key, listed, news.download(edge, listed))
    return f"{listed.name}/{listed.version}"


def _training(edge: Edge, name: str) -> Row[Any]:
    with edge.database.read() as connection:
        training = connection.execute(select(trainings).filter_by(store=find(connection, name).id)).first()
    if training is None:
        raise NotFoundError(f"the store of {name} has been replaced, which ended its training")
    return training
