"""Calling another service over HTTP, with its failures raised here as the errors that they were there."""

from pathlib import Path
from typing import Any

import httpx

from careveil.errors import CareveilError, InputError, UnavailableError
from careveil.service.failures import STATUSES
from careveil.service.logs import REQUEST_ID, request_id
from careveil.service.tls import authorities


class Neighbour:
    """Another service of the same node. Calls to it never pass through a proxy."""

    def __init__(
        self,
        name: str,
        url: str,
        transport: httpx.BaseTransport | None = None,
        timeout: float = 60,
        ca_file: Path | None = None,
    ) -> None:
        self._name = name
        self._client = httpx.Client(
            base_url=url, transport=transport, timeout=timeout, trust_env=False, verify=authorities(ca_file)
        )

    def call(self, method: str, path: str, token: str, **options: Any) -> httpx.Response:
        headers = {"Authorization": f"Bearer {token}", **options.pop("headers", {})}
        if request := request_id():
            headers[REQUEST_ID] = request
        try:
            response = self._client.request(method, path, headers=headers, **options)
        except httpx.TransportError as error:
            raise unanswered(self._name, str(self._client.base_url), error) from None
        return checked(response, self._name)

    def close(self) -> None:
        self._client.close()


def unanswered(name: str, url: str, error: httpx.TransportError) -> UnavailableError:
    """Only a failure to connect is quoted: it names a refused certificate or proxy, and can hold nothing sent."""
    cause = f" ({error})" if isinstance(error, httpx.ConnectError | httpx.ProxyError) else ""
    return UnavailableError(f"the {name} does not answer at {url}{cause}")


def checked(response: httpx.Response, name: str) -> httpx.Response:
    """The response if it is a success; otherwise raise the error that its status stands for."""
    if response.is_success:
        return response
    fallback: type[CareveilError] = InputError if response.is_client_error else UnavailableError
    kind = next((kind for kind, status in STATUSES.items() if status == response.status_code), fallback)
    is_ours = response.headers.get("Content-Type") == "application/json" and REQUEST_ID in response.headers
    raise kind(response.json()["message"] if is_ours else f"the {name} answered with HTTP {response.status_code}")
