"""Calling another service over HTTP, with its failures raised here as the errors that they were there."""

import ssl
from functools import cache
from typing import Any

import httpx

from careveil.errors import CareveilError, InputError, UnavailableError
from careveil.service.failures import STATUSES


@cache
def system_trust() -> ssl.SSLContext:
    """The machine's trusted authorities (or `SSL_CERT_FILE`), loaded once because that is slow."""
    return ssl.create_default_context()


class Neighbour:
    """Another service of the same node. Calls to it never pass through a proxy."""

    def __init__(self, name: str, url: str, transport: httpx.BaseTransport | None = None, timeout: float = 60) -> None:
        self._name = name
        trust = system_trust() if url.startswith("https:") else True
        self._client = httpx.Client(base_url=url, transport=transport, timeout=timeout, trust_env=False, verify=trust)

    def call(self, method: str, path: str, token: str, **options: Any) -> httpx.Response:
        headers = {"Authorization": f"Bearer {token}", **options.pop("headers", {})}
        try:
            response = self._client.request(method, path, headers=headers, **options)
        except httpx.TransportError:
            raise UnavailableError(f"the {self._name} does not answer at {self._client.base_url}") from None
        return checked(response, self._name)

    def close(self) -> None:
        self._client.close()


def checked(response: httpx.Response, name: str) -> httpx.Response:
    """The response if it is a success; otherwise raise the error that its status stands for."""
    if response.is_success:
        return response
    fallback: type[CareveilError] = InputError if response.is_client_error else UnavailableError
    kind = next((kind for kind, status in STATUSES.items() if status == response.status_code), fallback)
    is_ours = response.headers.get("Content-Type") == "application/json" and "X-Request-Id" in response.headers
    raise kind(response.json()["message"] if is_ours else f"the {name} answered with HTTP {response.status_code}")
