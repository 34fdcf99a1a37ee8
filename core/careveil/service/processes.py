"""Running services: each part in a process of its own, and all of them stopping together."""

import gc
import logging
import multiprocessing
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Mapping
from multiprocessing.connection import wait
from typing import Any

from flask import Flask
from gunicorn.app.base import BaseApplication
from gunicorn.arbiter import Arbiter
from gunicorn.glogging import Logger
from gunicorn.workers.gthread import ThreadWorker

from careveil.errors import CareveilError, UnavailableError
from careveil.service.base import Service
from careveil.service.logs import log_to_stderr
from careveil.service.tls import check_certificate

log = logging.getLogger(__name__)

GRACE_SECONDS = 25
"""How long a node may take to stop. Requests in flight have most of it."""

_QUIET_SECONDS = 0.1
_CALLED_BY_OTHERS = ("gateway", "edge")
"""These stop last, in this order, so that a request in flight still finds the service behind."""


class _QuietLogger(Logger):  # type: ignore[misc]
    """Gunicorn quotes malformed requests in its messages, so only their fixed part is logged."""

    def setup(self, cfg: object) -> None:
        pass

    def error(self, message: str, *_: object, **__: object) -> None:
        log.error("web server: %s", str(message).partition("%")[0].partition(":")[0].strip())

    warning = critical = exception = error


class _Arbiter(Arbiter):  # type: ignore[misc]
    def handle_int(self) -> None:
        """Ctrl-C reaches every process, and gunicorn would drop its requests. The supervisor stops each in its turn."""


class _Worker(ThreadWorker):  # type: ignore[misc]
    """Stops once no request is in flight. Gunicorn's own also waits for each connection that is merely open."""

    def init_signals(self) -> None:
        self._in_flight: set[object] = set()
        self._stopping = threading.Event()
        self._stopper = threading.Thread(target=self._stop_when_quiet, daemon=True)
        self._stopper.start()
        super().init_signals()
        signal.signal(signal.SIGINT, signal.SIG_IGN)

    def handle_request(self, request: object, connection: object) -> object:
        self._in_flight.add(request)
        try:
            return super().handle_request(request, connection)
        finally:
            self._last_answer = time.monotonic()
            self._in_flight.remove(request)

    def handle_exit(self, number: int, frame: object) -> None:
        super().handle_exit(number, frame)
        self._stopping.set()

    def run(self) -> None:
        super().run()
        self._stopping.set()
        self._stopper.join(self.cfg.graceful_timeout)

    def _stop_when_quiet(self) -> None:
        self._stopping.wait()
        log.info("stopping")
        self._last_answer = time.monotonic()
        if self.booted:
            self.app.service.stop_waiting()
        while self._in_flight or time.monotonic() < self._last_answer + _QUIET_SECONDS:
            time.sleep(0.02)
        self.app.service.close()
        log.info("stopped")
        os._exit(0)


class _Server(BaseApplication):  # type: ignore[misc]
    def __init__(self, service: Service[Any]) -> None:
        self.service = service
        super().__init__()

    def load_config(self) -> None:
        settings, directory = self.service.settings, self.service.directory
        listener = socket.socket(socket.AF_INET6 if ":" in settings.host else socket.AF_INET)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind((settings.host, settings.port))
        except OSError as error:
            where = f"{settings.host}:{settings.port}"
            raise UnavailableError(
                f"cannot listen on {where} ({error.strerror}); change [{self.service.section}] in settings.toml"
            ) from None
        listener.listen()
        options = {
            "bind": f"fd://{listener.detach()}",
            "worker_class": _Worker,
            "threads": settings.threads,
            "keepalive": 75,
            "timeout": 120,
            "graceful_timeout": GRACE_SECONDS - 5,
            "certfile": settings.tls_certificate and str(directory / settings.tls_certificate),
            "keyfile": settings.tls_key and str(directory / settings.tls_key),
            "logger_class": _QuietLogger,
            "control_socket_disable": True,
        }
        for name, value in options.items():
            self.cfg.set(name, value)

    def load(self) -> Flask:
        try:
            app = self.service.create_app()
        except Exception:
            log.exception("could not start")
            raise
        gc.freeze()  # Otherwise every full collection walks the imported libraries.
        return app


def serve(service: Service[Any]) -> None:
    """Answer HTTP until told to stop. The service must not have opened its database yet, since the server forks."""
    if certificate := service.settings.tls_certificate:
        key = service.settings.tls_key
        check_certificate(service.directory / certificate, key and service.directory / key)
    log.info("listening on %s", service.settings.base_url)
    _Arbiter(_Server(service)).run()


def until_stopped() -> threading.Event:
    """An event that SIGTERM or SIGINT sets, for a part that is a loop."""
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop.set())
    return stop


def supervise(parts: Mapping[str, Callable[[], None]]) -> None:
    """Run each part in a forked process until a signal comes or one of them ends. None outlives the caller."""
    context = multiprocessing.get_context("fork")
    children = [
        context.Process(target=_run_part, args=(name, part, os.getpid()), name=name) for name, part in parts.items()
    ]
    for child in children:
        child.start()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        ended = wait([child.sentinel for child in children])
        raise UnavailableError(
            f"the {next(c.name for c in children if c.sentinel in ended)} stopped; see its log above"
        )
    except KeyboardInterrupt:
        pass
    finally:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, signal.SIG_IGN)
        deadline = time.monotonic() + GRACE_SECONDS
        last = [[child] for name in _CALLED_BY_OTHERS for child in children if child.name == name]
        for together in ([child for child in children if child.name not in _CALLED_BY_OTHERS], *last):
            for child in together:
                child.terminate()
            for child in together:
                child.join(max(deadline - time.monotonic(), 1))
                child.kill()


def _run_part(name: str, part: Callable[[], None], parent: int) -> None:
    log_to_stderr(name)
    stop_with_parent(parent)
    try:
        part()
    except KeyboardInterrupt:
        pass
    except CareveilError as error:
        log.error("%s", error)
        raise SystemExit(1) from None
    except Exception:
        log.exception("stopped by a fault")
        raise SystemExit(1) from None


def stop_with_parent(parent: int) -> None:
    """Send this process SIGTERM when the one that started it is gone, even by `kill -9`."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.25)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
