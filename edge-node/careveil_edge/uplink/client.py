"""The one module that talks to the cloud. A message is on record, durably, before it leaves."""

import hashlib
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING

import httpx
from sqlalchemy import Connection, delete, insert, select

from careveil import trust
from careveil.errors import ConflictError, RefusedError
from careveil.service.client import checked, unanswered
from careveil.service.tls import authorities
from careveil.wire.federation_pb2 import Enrolment, Signed, SiteKeys
from careveil_edge.uplink import record
from careveil_edge.uplink.keys import SecretKeys
from careveil_edge.uplink.tables import membership

if TYPE_CHECKING:
    from careveil_edge.service import Edge

_CONNECT_SECONDS = 10


class NotJoinedError(ConflictError):
    """The site has no cloud yet."""


@dataclass(frozen=True)
class Membership:
    url: str
    site: str
    """The name under which the cloud and the other sites know this one."""
    cloud_key: bytes


class Uplink:
    """Keeps its connections open, and may be shared by threads."""

    def __init__(self, edge: "Edge") -> None:
        self._edge = edge
        self._settings = edge.settings.uplink

    @property
    def keys(self) -> SecretKeys:
        """Read each time, so that a running site follows a rotation."""
        return SecretKeys(self._edge.secret("signing"), self._edge.secret("exchange"))

    @property
    def exchange_key(self) -> bytes:
        return self._edge.secret("exchange")

    @cached_property
    def membership(self) -> Membership:
        with self._edge.database.read() as connection:
            joined = _read_membership(connection)
        if joined is None:
            raise NotJoinedError("this site has not joined a cloud; run `careveil site join` with an invitation")
        return joined

    def public_keys(self, site: str) -> SiteKeys:
        return self.keys.public(site)

    def join(self, invitation_text: str, user: str, keys: SecretKeys | None = None) -> Membership:
        """Enrol with the cloud that made the invitation, and pin its key. A site never changes to another cloud."""
        invitation = trust.invitation_from_text(invitation_text)
        joined = Membership(invitation.url, invitation.site, invitation.cloud_key)
        with self._edge.database.read() as connection:
            earlier = _read_membership(connection)
        if earlier is not None and replace(earlier, url=joined.url) != joined:
            # The cloud keeps the ledger's counter under the site's name.
            raise ConflictError(f"this site has joined {earlier.url} as {earlier.site}, and can join nothing else")
        public = (keys or self.keys).public(joined.site)
        body = Enrolment(secret=invitation.secret, keys=public).SerializeToString()
        reply = trust.parse(Signed, self.send("POST", "/api/v1/enrolment", body, kind="control", to=joined, keys=keys))
        if not trust.is_signed_by(joined.cloud_key, "enrolment", reply) or reply.content != public.SerializeToString():
            raise RefusedError(f"the server at {joined.url} does not hold the key in the invitation")
        with self._edge.database.write() as connection:
            connection.execute(delete(membership))
            connection.execute(insert(membership), {"id": 1, **vars(joined)})
            self._edge.audit.record(connection, user, "cloud.join", cloud=trust.fingerprint(joined.cloud_key))
        self.membership = joined
        return joined

    def send(
        self,
        method: str,
        path: str,
        body: bytes = b"",
        *,
        kind: record.Kind,
        study: str | None = None,
        epsilon: float = 0,
        timeout: float = 60,
        first: Callable[[Connection], object] | None = None,
        to: Membership | None = None,
        keys: SecretKeys | None = None,
    ) -> bytes:
        """Record the message, sign it, send it, and return the answer's body or raise the cloud's error.

        `first` runs in the transaction that records the message. If it raises, nothing leaves.
        """
        cloud = to or self.membership
        url = (self._settings.url or cloud.url).rstrip("/")
        trust.check_cloud_address(url)
        digest = hashlib.sha256(body).hexdigest()
        with self._edge.database.write() as connection:
            if first is not None:
                first(connection)
            record.add(connection, f"{method} {path}", digest, kind, study, len(body), epsilon)
        unsigned = trust.RequestSignature(cloud.site, int(time.time()), digest)
        signed = trust.sign((keys or self.keys).signer, "request", unsigned.statement(cloud.cloud_key, method, path))
        header = replace(unsigned, signature=signed.signature).to_header()
        try:
            response = self._client.request(
                method,
                url + path,
                content=body,
                headers={"Authorization": header, "Content-Type": trust.PROTOBUF},
                timeout=httpx.Timeout(timeout, connect=_CONNECT_SECONDS),
            )
        except httpx.TransportError as error:
            raise unanswered("cloud", url, error) from None
        return checked(response, "cloud").content

    def close(self) -> None:
        if "_client" in self.__dict__:
            self._client.close()

    @cached_property
    def _client(self) -> httpx.Client:
        limits = httpx.Limits(max_connections=None, keepalive_expiry=60)
        ca_file, proxy = self._settings.ca_file, self._settings.proxy
        transport = partial(
            httpx.HTTPTransport, verify=authorities(ca_file and self._edge.directory / ca_file), limits=limits
        )
        # The proxy is the hospital's, so its certificate need not come from the same authority as the cloud's.
        trusted = authorities(self._edge.ca_file) if proxy and proxy.startswith("https:") else None
        # Plain HTTP is for loopback alone, and through a proxy it would cross the network.
        encrypted = {"https://": transport(proxy=httpx.Proxy(proxy, ssl_context=trusted) if proxy else None)}
        return httpx.Client(transport=transport(), mounts=encrypted, trust_env=False)


def _read_membership(connection: Connection) -> Membership | None:
    row = connection.execute(select(*membership.c["url", "site", "cloud_key"])).one_or_none()
    return None if row is None else Membership(*row)
