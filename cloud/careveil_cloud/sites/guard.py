"""The guard of the routes that sites call.

A signature shows who made a request and that it is unchanged. It is TLS that stops someone from repeating a request
within the allowed clock difference, so a route that must not act twice tells requests apart by their content.
"""

import hashlib
import time

from flask import Response, g, request
from google.protobuf.message import Message
from sqlalchemy import bindparam, select

from careveil import trust
from careveil.service.access import guard
from careveil.service.tokens import SignInError
from careveil.wire.federation_pb2 import Signed
from careveil_cloud.service import Cloud
from careveil_cloud.sites.tables import sites

CLOCK_DIFFERENCE_SECONDS = 300

_KEY = select(sites.c.signing_key).where(sites.c.name == bindparam("site"), sites.c.revoked.is_(None))


def presented_signature() -> trust.RequestSignature:
    signature = trust.RequestSignature.from_header(request.headers.get("Authorization", ""))
    if signature is None:
        raise SignInError("this route is for enrolled sites, which sign each request")
    return signature


def check_signature(signature: trust.RequestSignature, site_key: bytes | None) -> None:
    statement = signature.statement(Cloud.current().public_key, request.method, request.full_path.removesuffix("?"))
    signed = Signed(content=statement, signature=signature.signature)
    if site_key is None or not trust.is_signed_by(site_key, "request", signed):
        raise SignInError("the cloud does not know this site's key; it may have been revoked or replaced")
    if abs(int(time.time()) - signature.time) > CLOCK_DIFFERENCE_SECONDS:
        raise SignInError(f"the site's clock is more than {CLOCK_DIFFERENCE_SECONDS} s from the cloud's; set it right")
    if hashlib.sha256(request.get_data()).hexdigest() != signature.body_sha256:
        raise SignInError("the request's body is not the one that was signed")


def check_site() -> None:
    signature = presented_signature()
    with Cloud.current().database.read() as connection:
        key = connection.scalar(_KEY, {"site": signature.site})
    check_signature(signature, key)
    g.site = signature.site


from_site = guard(check_site)


def current_site() -> str:
    """The name of the site that is calling a route guarded by `from_site`."""
    site: str = g.site
    return site


def answer(message: Message) -> Response:
    return Response(message.SerializeToString(), content_type=trust.PROTOBUF)
