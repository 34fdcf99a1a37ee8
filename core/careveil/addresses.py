"""Which addresses are safe to send tokens and messages to."""

import ipaddress
from urllib.parse import urlsplit

from careveil.errors import RefusedError


def is_protected(url: str) -> bool:
    """Whether the network can neither read nor change what is sent to this address."""
    try:
        parts = urlsplit(url)
        host = parts.hostname or ""
        return (parts.scheme == "https" and bool(host)) or (parts.scheme == "http" and is_loopback(host))
    except ValueError:
        return False


def check_cloud_address(url: str) -> None:
    if not is_protected(url):
        raise RefusedError(
            f"a site talks to the cloud over HTTPS, or over HTTP on loopback, and {url} is neither; "
            "set `url` under [cloud] in the cloud's settings.toml to its HTTPS address"
        )


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
