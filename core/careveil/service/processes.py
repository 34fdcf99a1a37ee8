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
from gunicorn.glogging import Logger

from careveil.errors import CareveilError, UnavailableError
from careveil.service.base import Service
from careveil.service.logs import log_to_stderr
from careveil.service.tls import check_certificate

log = logging.getLogger(__name__)

GRACE_SECONDS = 5


class _QuietLogger(Logger):  # type: ignore[misc]
    """Gunicorn quotes malformed requests in its messages, so only their fixed part is logged."""

    def setup(self, cfg: object) -> None:
        pass

    def error(self, message: str, *_: object, **__: object) -> None:
        log.error("web server: %s", str(message).partition("%")[0].partition(":")[0].strip())

    warning = critical = exception = error


class _Server(BaseApplication):  # type: ignore[misc]
    def __init__(self, service: Service[Any]) -> None:
        self._service = service
        super().__init__()

    def load_config(self) -> None:
        settings, directory = self._service.settings, self._service.directory
        if settings.tls_certificate:
            check_certificate(directory / settings.tls_certificate, settings.tls_key and directory / settings.tls_key)
        listener = socket.socket(socket.AF_INET6 if ":" in settings.host else socket.AF_INET)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            listener.bind((settings.host, settings.port))
        except OSError as error:
            where = f"{settings.host}:{settings.port}"
            raise UnavailableError(
                f"cannot listen on {where} ({error.strerror}); change [{self._service.section}] in settings.toml"
            ) from None
        listener.listen()
        options = {
            "bind": f"fd://{listener.detach()}",
            "worker_class": "gthread",
            "threads": settings.threads,
            "keepalive": 75,
            "timeout": 120,
            "graceful_timeout": GRACE_SECONDS - 2,
            "certfile": settings.tls_certificate and str(directory / settings.tls_certificate),
            "keyfile": settings.tls_key and str(directory / settings.tls_key),
            "logger_class": _QuietLogger,
            "control_socket_disable": True,
            "worker_exit": lambda _arbiter, _worker: self._service.close(),
        }
        for name, value in options.items():
            self.cfg.set(name, value)

    def load(self) -> Flask:
        try:
            app = self._service.create_app()
        except Exception:
            log.exception("could not start")
            raise
        gc.freeze()  # Otherwise every full collection walks the imported libraries.
        return app


def serve(service: Service[Any]) -> None:
    """Answer HTTP until told to stop. The service must not have opened its database yet, since the server forks."""
    log.info("listening on %s", service.settings.base_url)
    _Server(service).run()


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
        for child in children:
            child.terminate()
        for child in children:
            child.join(GRACE_SECONDS)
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
