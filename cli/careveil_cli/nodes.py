"""Setting up and running the directory of a site or of the cloud."""

import re
import socket
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from careveil.errors import InputError
from careveil.service.settings import NODE_NAME, NodeSettings, write_settings

if TYPE_CHECKING:
    from careveil.service.base import StoringService
    from careveil.service.processes import Loop, Part
    from careveil_edge.service import Edge
    from careveil_gateway.service import Gateway

SITE_SERVICES = ("gateway", "edge", "dashboard")


def free_ports(count: int) -> list[int]:
    """Distinct loopback ports on which nothing listens now."""
    with ExitStack() as stack:
        return [stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)]


def init_site(
    directory: Path,
    name: str | None,
    ports: Sequence[int],
    identifier_system: str | None = None,
    title: str | None = None,
    lightweight: bool = False,
    ca_file: str | None = None,
    **others: dict[str, Any],
) -> None:
    """`ports` are those of the gateway, the edge node and the dashboard. `others` are more settings, by service."""
    sections = {service: _listening_on(port) for service, port in zip(SITE_SERVICES, ports, strict=True)}
    if identifier_system:
        sections["gateway"]["identifier_system"] = identifier_system
    for service, settings in others.items():
        sections[service] |= settings
    if title:
        sections["dashboard"]["title"] = title
    node = (
        _named(name, directory)
        | ({"lightweight": True} if lightweight else {})
        | ({"ca_file": ca_file} if ca_file else {})
    )
    write_settings(directory, {"node": node, **sections})


def init_cloud(directory: Path, name: str | None, port: int, url: str | None = None, **others: str) -> None:
    cloud = _listening_on(port) | ({"url": url} if url else {}) | others
    write_settings(directory, {"node": _named(name, directory), "cloud": cloud})


def storing_services(only: str | None) -> list[type["StoringService[Any]"]]:
    """Those of a site's services that have a database, or just the one named."""
    from careveil_edge.service import Edge
    from careveil_gateway.service import Gateway

    kinds: list[type[StoringService[Any]]] = [Gateway, Edge]
    return [kind for kind in kinds if only in (None, kind.section)]


def serve_site(directory: Path, only: Collection[str] = ()) -> None:
    """Run the site's parts, or those named: each in its own process, or all in this one if the site is lightweight."""
    from careveil.service.logs import log_to_stderr
    from careveil.service.processes import run_together, supervise

    parts = _site_parts(directory, only or (*SITE_SERVICES, "worker"))
    if len(parts) > 1 and not NodeSettings.load(directory, "node").lightweight:
        supervise({name: partial(run_together, {name: part}) for name, part in parts.items()})
    else:
        log_to_stderr(next(iter(parts)) if len(parts) == 1 else "site")
        run_together(parts)


def _site_parts(directory: Path, chosen: Collection[str]) -> dict[str, "Part"]:
    """Wrong settings are raised here, before any starts. The streams run beside the gateway, if it has them."""
    from careveil.service.processes import web

    @cache
    def service(name: str) -> Any:
        return resolve_name(f"careveil_{name}.service:{name.title()}")(directory)

    parts: dict[str, Part] = {name: (service(name), web) for name in SITE_SERVICES if name in chosen}
    if "worker" in chosen:
        parts["worker"] = service("edge"), _worker
    if "gateway" in chosen and service("gateway").settings.mllp:
        parts["MLLP listener"] = service("gateway"), _mllp_listener
    if "gateway" in chosen and service("gateway").settings.kafka:
        parts["Kafka consumer"] = service("gateway"), _kafka_consumer
    return parts


def _worker(edge: "Edge") -> "Loop":
    from careveil_edge import worker

    return partial(worker.run, edge)


def _mllp_listener(gateway: "Gateway") -> "Loop":
    from careveil_gateway.hl7v2.listener import Listener

    assert gateway.settings.mllp
    return Listener(gateway, gateway.settings.mllp).run


def _kafka_consumer(gateway: "Gateway") -> "Loop":
    from careveil_gateway.kafka.consumer import Consumer

    assert gateway.settings.kafka
    return Consumer(gateway, gateway.settings.kafka).run


def cloud_parts(directory: Path, with_workers: bool = True) -> dict[str, Callable[[], None]]:
    """What `cloud serve` runs, each in its own process."""
    from careveil.service.processes import serve
    from careveil_cloud.jobs import worker
    from careveil_cloud.service import Cloud

    return {"cloud": partial(serve, Cloud(directory)), **(worker.parts(directory) if with_workers else {})}


def _listening_on(port: int) -> dict[str, Any]:
    return {"host": "127.0.0.1", "port": port}


def _named(name: str | None, directory: Path) -> dict[str, Any]:
    chosen = name or re.sub(r"[^a-z0-9]+", "-", directory.resolve().name.lower()).strip("-")
    if not re.fullmatch(NODE_NAME, chosen):
        raise InputError(f'a name is 1 to 63 small letters, digits and hyphens, found "{chosen}"; give one with --name')
    return {"name": chosen}
