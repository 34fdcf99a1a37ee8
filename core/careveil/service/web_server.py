"""A service's HTTP server: gunicorn's threaded worker alone, so that several can share a process."""

import logging
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from typing import Any

from gunicorn.config import Config
from gunicorn.glogging import Logger
from gunicorn.workers.gthread import ThreadWorker

from careveil.errors import UnavailableError
from careveil.service.base import Service
from careveil.service.logs import log_as
from careveil.service.tls import check_certificate

log = logging.getLogger(__name__)

_FINISH_SECONDS = 20
_QUIET_SECONDS = 0.1


class _QuietLogger(Logger):  # type: ignore[misc]
    """Gunicorn quotes malformed requests in its messages, so only their fixed part is logged."""

    def setup(self, cfg: object) -> None:
        pass

    def error(self, message: str, *_: object, **__: object) -> None:
        log.error("web server: %s", str(message).partition("%")[0].partition(":")[0].strip())

    warning = critical = exception = error


class WebServer(ThreadWorker):  # type: ignore[misc]
    """Making one takes the port and opens the service, and raises if either cannot be done."""

    def __init__(self, service: Service[Any]) -> None:
        self._service, self._in_flight = service, set[object]()
        config, listener, app = _config(service), _listener(service), service.create_app()
        super().__init__(0, 0, [listener], SimpleNamespace(wsgi=lambda: app), 0, config, _QuietLogger(config))
        self.init_process()

    def answer(self, stop: threading.Event) -> None:
        """Until `stop` is set and no request is in flight. A connection that is merely open is not waited for."""
        log.info("listening on %s", self._service.settings.base_url)
        accepting = threading.Thread(target=super().run, daemon=True)
        accepting.start()
        while not stop.wait(1):
            if not accepting.is_alive():
                return
        self.handle_exit(0, None)
        log.info("stopping")
        began = self._last_answer = time.monotonic()
        self._service.stop_waiting()
        while time.monotonic() < (began + _FINISH_SECONDS if self._in_flight else self._last_answer + _QUIET_SECONDS):
            time.sleep(0.02)
        self._service.close()
        log.info("stopped")

    def handle_request(self, request: object, connection: object) -> object:
        self._in_flight.add(request)
        try:
            return super().handle_request(request, connection)
        finally:
            self._last_answer = time.monotonic()
            self._in_flight.remove(request)

    def get_thread_pool(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(self.cfg.threads, initializer=log_as, initargs=(self._service.section,))

    def is_parent_alive(self) -> bool:
        return True

    def init_signals(self) -> None:
        """They are the process's, not one server's."""

    def run(self) -> None:
        """Gunicorn ends its set-up with this call. `answer` runs the loop."""


def _config(service: Service[Any]) -> Config:
    settings, config = service.settings, Config()
    certificate = settings.tls_certificate and service.directory / settings.tls_certificate
    key = settings.tls_key and service.directory / settings.tls_key
    if certificate:
        check_certificate(certificate, key)
    options = {
        "threads": settings.threads,
        "keepalive": 75,
        "graceful_timeout": _FINISH_SECONDS,
        "certfile": certificate and str(certificate),
        "keyfile": key and str(key),
    }
    for name, value in options.items():
        config.set(name, value)
    return config


def _listener(service: Service[Any]) -> socket.socket:
    host, port = service.settings.host, service.settings.port
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    try:
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise UnavailableError(
            f"cannot listen on {host}:{port} ({error.strerror}); change [{service.section}] in settings.toml"
        ) from None
    listener.listen(socket.SOMAXCONN)
    return listener
