"""Connections to the cloud, through the hospital's proxy if it has one."""

import socket
import ssl
from functools import partial

import httpx

SILENCE_SECONDS = 30
"""A connection on which not even TCP answers for this long is given up, however long its request may take."""


def connect(trusted: ssl.SSLContext, proxy: httpx.Proxy | None) -> httpx.Client:
    # The probes also keep a firewall from forgetting a connection that waits.
    options = [
        (socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1),
        (socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, SILENCE_SECONDS // 3),
        (socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, SILENCE_SECONDS // 6),
        (socket.IPPROTO_TCP, socket.TCP_KEEPCNT, 4),
        (socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, SILENCE_SECONDS * 1000),
    ]
    limits = httpx.Limits(max_connections=None, keepalive_expiry=60)
    transport = partial(httpx.HTTPTransport, verify=trusted, limits=limits, socket_options=options)
    # Plain HTTP is for loopback alone, and through a proxy it would cross the network.
    return httpx.Client(transport=transport(), mounts={"https://": transport(proxy=proxy)}, trust_env=False)
