"""How the site stands with its cloud, and what `site check` looks at in the edge node."""

import time
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime

from careveil.addresses import check_cloud_address
from careveil.contracts import trust
from careveil.errors import CareveilError
from careveil.service.checks import Checkup
from careveil.service.tls import authorities
from careveil.wire.protocol import PROTOCOL, mismatch
from careveil_edge.alerts import notices
from careveil_edge.cloud_client import hold
from careveil_edge.cloud_client.client import NotJoinedError
from careveil_edge.cloud_client.membership import last_heard
from careveil_edge.service import Edge
from careveil_edge.studies import offers

_SILENT_SECONDS = 120
"""The cloud answers a waiting worker within 50 s."""


@dataclass(frozen=True)
class SiteStatus:
    url: str
    site: str
    cloud_key: str
    site_key: str
    fault: str | None
    """Why a call to the cloud failed just now, or which side needs an upgrade."""
    heard: datetime | None
    is_worker_silent: bool
    open_runs: dict[str, str]
    """How each stands, by its study, as the site last knew it."""
    held: str | None
    """Why the site releases nothing, after a restore."""
    red_flags: str
    """How somebody is told of one, or why nobody is."""


def status(edge: Edge) -> SiteStatus:
    uplink, fault = edge.uplink, None
    url = uplink.url
    try:
        fault = mismatch(site=PROTOCOL, cloud=edge.uplink.news().protocol)
    except CareveilError as error:
        fault = str(error)
    with edge.database.read() as connection:
        heard, runs = last_heard(connection), offers.open_offers(connection)
        told = notices.state(edge, connection)
        held = hold.HELD if hold.current(connection) else None
    joined = uplink.membership
    return SiteStatus(
        url=url,
        site=joined.site,
        cloud_key=trust.fingerprint(joined.cloud_key),
        site_key=trust.site_fingerprint(uplink.public_keys(joined.site)),
        fault=fault,
        held=held,
        heard=datetime.fromtimestamp(heard, UTC) if heard else None,
        is_worker_silent=heard is None or heard < time.time() - _SILENT_SECONDS,
        red_flags=told.warning or f"sent by {' and '.join(told.channels)}",
        open_runs={
            run.name: "waits for `careveil site approve`"
            if run.decision == "waiting"
            else f"{run.decision}, {run.state}"
            for run in runs
        },
    )


def check_edge(edge: Edge, checkup: Checkup) -> None:
    from careveil.clinical.issues import read_rules  # They load NumPy, which the status does not need.
    from careveil.concepts import read_catalogue

    uplink = edge.settings.uplink
    with checkup.trying("edge"):
        read_rules(edge.directory, read_catalogue(edge.directory))
    with checkup.trying("edge"):
        if edge.settings.red_flags.ca_file:
            notices.trusted(edge)
        with edge.database.read() if "edge" in checkup.usable else nullcontext() as opened:
            if warning := notices.state(edge, opened).warning:
                checkup.warn("edge", warning)
    if uplink.url:
        with checkup.trying("edge"):
            check_cloud_address(uplink.url.rstrip("/"))
    with checkup.trying("edge"):
        if uplink.ca_file:
            authorities(edge.directory / uplink.ca_file)
        if "edge" in checkup.usable:
            with edge.database.read() as connection:
                if hold.current(connection):
                    checkup.warn("edge", hold.HELD)
            try:
                # One signed request tries the proxy, the certificate, the site's key and its clock.
                if reason := mismatch(site=PROTOCOL, cloud=edge.uplink.news().protocol):
                    checkup.fault("edge", reason)
            except NotJoinedError as error:
                checkup.warn("edge", str(error))
