"""The models that the site has from the cloud. Only what its pinned key has signed gets in."""

import hashlib
import time
from collections.abc import Callable
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from pydantic import TypeAdapter, ValidationError
from sqlalchemy import Connection, Table, delete, insert, select, update

from careveil.contracts import trust
from careveil.contracts.model_reports import Surrogates
from careveil.errors import ConflictError, InputError, NotFoundError, RefusedError
from careveil.model import Model
from careveil.service.database import put_row
from careveil.wire.federation_pb2 import Download, Listed, Release, Signed
from careveil_edge import job_queue
from careveil_edge.job_queue import JobKind
from careveil_edge.model_list import held_models
from careveil_edge.schema import model_checks, models, passed_over_models
from careveil_edge.service import Edge

_HEADER = b"careveil sealed model 1\n"


def seal(edge: Edge, model: bytes) -> bytes:
    """The same model gives the same bytes, so a registration that is repeated makes no second version."""
    return _HEADER + _cipher(edge).encrypt(model, [_HEADER])


def unseal(edge: Edge, sealed: bytes) -> bytes:
    try:
        return _cipher(edge).decrypt(sealed.removeprefix(_HEADER), [_HEADER])
    except InvalidTag:
        raise RefusedError("the model was not sealed under this site's key, or is of a newer format") from None


def _cipher(edge: Edge) -> AESSIV:
    return AESSIV(edge.secret("sealed-models"))


_PROVENANCE = TypeAdapter(dict[str, Any])


def content(connection: Connection, name: str) -> bytes:
    """The model file, or a hosted model's public description."""
    found: bytes | None = connection.scalar(select(models.c.content).where(models.c.name == name))
    if found is None:
        raise NotFoundError(f"this site has no model called {name}; `careveil site models` lists them")
    return found


def active_models(connection: Connection) -> dict[str, Model]:
    """The models that the site runs itself, by `HeldModel.id`."""
    query = select(*models.c["name", "version", "content"]).where(models.c.serving != "hosted").order_by(models.c.name)
    return {f"{row.name}/{row.version}": Model.from_bytes(row.content) for row in connection.execute(query)}


def unsealed(connection: Connection, name: str) -> tuple[int, Model] | None:
    """The version and model of that name, if it is the site's own, which the cloud holds only encrypted."""
    found = connection.execute(select(*models.c["version", "content"]).filter_by(name=name, serving="sealed")).first()
    return None if found is None else (found.version, Model.from_bytes(found.content))


def surrogates(connection: Connection, name: str) -> Surrogates | None:
    text = connection.scalar(select(models.c.surrogates).where(models.c.name == name))
    return Surrogates.model_validate_json(text) if text else None


def put_surrogates(connection: Connection, cloud_key: bytes, wanted: Listed, signed: Signed) -> None:
    """Keep them with that version, if the cloud signed them for it."""
    model = f"{wanted.name}/{wanted.version}"
    try:
        if not trust.is_signed_by(cloud_key, "surrogates", signed) or (
            Surrogates.model_validate_json(signed.content).model != model
        ):
            raise RefusedError(f"the surrogates of {model} are not as the cloud's pinned key signed them")
    except ValidationError:
        raise InputError(f"the surrogates of {model} were made by a newer Careveil; upgrade this site") from None
    for table in (models, passed_over_models):
        this = update(table).filter_by(name=wanted.name, version=wanted.version)
        connection.execute(this.values(surrogates=signed.content.decode()))


def fetch_release(edge: Edge, wanted: Listed) -> Download:
    path = f"/api/v1/releases/{wanted.name}/{wanted.version}"
    return trust.parse(Download, edge.uplink.send("GET", path, kind="control"))


def verify(cloud_key: bytes, wanted: Listed, download: Download) -> Release:
    """The release, if the cloud signed these very bytes as the wanted model and version."""
    refusal = RefusedError(f"version {wanted.version} of {wanted.name} is not as the cloud's pinned key signed it")
    if not trust.is_signed_by(cloud_key, "release", download.release):
        raise refusal
    release = trust.parse(Release, download.release.content)
    if release.format != 1:
        raise InputError(f"{wanted.name} was released by a newer Careveil; upgrade this site")
    found = (wanted.name, wanted.version, hashlib.sha256(download.content).hexdigest())
    if (release.name, release.version, release.sha256) != found:
        raise refusal
    try:
        _PROVENANCE.validate_json(release.provenance)
    except ValidationError:
        raise InputError(f"the provenance of {wanted.name} is not a JSON object") from None
    if release.serving == "download":
        Model.from_bytes(download.content)
    return release


def put(
    edge: Edge, cloud_key: bytes, wanted: Listed, download: Download, is_worse: Callable[[Model], bool] | None = None
) -> None:
    """Use this version from now on, once it is verified, unless it `is_worse` than the one in use.

    Then it is stored all the same, since fetching it again would tell the cloud something of the site's patients.
    """
    release = verify(cloud_key, wanted, download)
    row = {name: getattr(release, name) for name in ("name", "version", "serving", "sha256", "provenance")}
    row |= {"received": time.time(), "content": download.content}
    if release.serving == "sealed":
        from careveil.explanations.surrogates import of_model

        # The cloud cannot open it, so its surrogates are fitted here.
        row["content"] = unseal(edge, download.content)
        made = of_model(f"{release.name}/{release.version}", Model.from_bytes(row["content"]))
        row["surrogates"] = made.model_dump_json()
    keeps_old = release.serving == "download" and is_worse and is_worse(Model.from_bytes(download.content))
    with edge.database.write() as connection:
        action = "model.pass-over" if keeps_old else "model.store"
        edge.audit.record(connection, "cloud", action, model=release.name, version=release.version)
        if keeps_old:
            put_row(connection, passed_over_models, surrogates=None, **row)
        else:
            _use(connection, row)


def adopt(edge: Edge, name: str, version: int, admin: str) -> None:
    """Use a version that the site has passed over after all."""
    with edge.database.write() as connection:
        edge.audit.record(connection, admin, "model.adopt", model=name, version=version)
        row = connection.execute(select(passed_over_models).filter_by(name=name, version=version)).mappings().first()
        if row is None:
            raise ConflictError("that version is not one that this site has passed over")
        _use(connection, dict(row))


def drop(connection: Connection, name: str) -> None:
    _delete(connection, name, models, passed_over_models, model_checks)


def request_checks(connection: Connection, name: str | None = None) -> None:
    """Ask the worker to look for drift in that model, or in all."""
    names = [each.name for each in held_models(connection) if each.is_from_run and name in (None, each.name)]
    job_queue.request(connection, JobKind.CHECK_MODEL, names)


def _use(connection: Connection, row: dict[str, Any]) -> None:
    _delete(connection, row["name"], models, passed_over_models)
    connection.execute(insert(models), row)
    request_checks(connection, row["name"])


def _delete(connection: Connection, name: str, *tables: Table) -> None:
    for table in tables:
        connection.execute(delete(table).filter_by(name=name))
    job_queue.request(connection, JobKind.MODELS_CHANGED)
