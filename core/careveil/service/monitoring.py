"""Health, readiness, metrics and the request log."""

import logging
import secrets
import time
from collections.abc import Callable

from flask import Flask, Response, g, request
from prometheus_client import CONTENT_TYPE_LATEST, Histogram, generate_latest

from careveil.service.access import PROBES, public

log = logging.getLogger(__name__)

_REQUESTS = Histogram("careveil_request_seconds", "Time to answer a request", ["service", "route", "status"])


def monitor(app: Flask, service: str, check_ready: Callable[[], None]) -> None:
    @app.before_request
    def start() -> None:
        g.started = time.perf_counter()
        g.request_id = secrets.token_hex(8)

    @app.after_request
    def finish(response: Response) -> Response:
        # The rule, never the path or method as sent: those are the caller's own text.
        rule = request.url_rule
        route = f"{request.method} {rule.rule}" if rule else "unmatched"
        seconds = time.perf_counter() - g.started
        _REQUESTS.labels(service, route, response.status_code).observe(seconds)
        if rule is None or rule.rule not in PROBES:
            log.info("%s %d %.0f ms", route, response.status_code, seconds * 1000)
        response.headers["X-Request-Id"] = g.request_id
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers.setdefault("Cache-Control", "no-store")
        return response

    @app.get("/healthz")
    @public
    def health() -> dict[str, str]:
        """The process is running."""
        return {"status": "ok"}

    @app.get("/readyz")
    @public
    def readiness() -> dict[str, str]:
        """The service can do its work."""
        check_ready()
        return {"status": "ok"}

    @app.get("/metrics")
    @public
    def metrics() -> Response:
        """Prometheus metrics."""
        return Response(generate_latest(), content_type=CONTENT_TYPE_LATEST)
