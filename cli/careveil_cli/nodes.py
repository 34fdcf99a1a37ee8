"""Setting up and running the directory of a site or of the cloud."""

import re
import socket
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from careveil.errors import InputError
from careveil.service.settings import NODE_NAME, write_settings

if TYPE_CHECKING:
    from careveil.service.base import StoringService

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
    write_settings(directory, {"node": _named(name, directory), **sections})


def init_cloud(directory: Path, name: str | None, port: int, url: str | None = None) -> None:
    cloud = _listening_on(port) | ({"url": url} if url else {})
    write_settings(directory, {"node": _named(name, directory), "cloud": cloud})


def storing_services(only: str | None) -> list[type["StoringService[Any]"]]:
    """Those of a site's services that have a database, or just the one named."""
    from careveil_edge.service import Edge
    from careveil_gateway.service import Gateway

    kinds: list[type[StoringService[Any]]] = [Gateway, Edge]
    return [kind for kind in kinds if only in (None, kind.section)]


def site_parts(directory: Path, only: Iterable[str] = ()) -> dict[str, Callable[[], None]]:
    """What `site serve` runs, each in its own process. Wrong settings are raised here, before any starts."""
    from careveil.service.processes import serve, until_stopped
    from careveil_dashboard.service import Dashboard
    from careveil_edge.service import Edge
    from careveil_gateway.service import Gateway

    def work(edge: Edge) -> None:
        from careveil_edge import worker

        worker.run(edge, until_stopped())

    parts: dict[str, Callable[[], Callable[[], None]]] = {
        "gateway": lambda: partial(serve, Gateway(directory)),
        "edge": lambda: partial(serve, Edge(directory)),
        "dashboard": lambda: partial(serve, Dashboard(directory)),
        "worker": lambda: partial(work, Edge(directory)),
    }
    chosen = {name: parts[name]() for name in only or parts}
    return chosen | _streams(directory) if "gateway" in chosen else chosen


def _streams(directory: Path) -> dict[str, Callable[[], None]]:
    """The MLLP listener and the Kafka consumer, which run beside the gateway where its settings have them."""
    from careveil.service.processes import until_stopped
    from careveil_gateway.service import Gateway

    gateway = Gateway(directory)
    parts: dict[str, Callable[[], None]] = {}
    if mllp := gateway.settings.mllp:
        from careveil_gateway.hl7v2.listener import Listener

        parts["MLLP listener"] = lambda: Listener(gateway, mllp).run(until_stopped())
    if gateway.settings.kafka:
        from careveil_gateway.kafka.consumer import Consumer

        consumer = Consumer(gateway, gateway.settings.kafka)
        parts["Kafka consumer"] = lambda: consumer.run(until_stopped())
    return parts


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
