"""Giving memory back to the system once a burst of work is over."""

import ctypes
import gc
import time
from collections.abc import Iterable
from typing import Any

from careveil.service.base import Service

_LOOK_SECONDS = 3
_QUIET_SECONDS, _BURST_SECONDS = 0.15, 1.0
"""Of the processor: at most between two looks, and at least since the last rest."""

_LIBC = ctypes.CDLL(None)
_IS_GLIBC = hasattr(_LIBC, "malloc_trim")
_M_ARENA_MAX = -8


class Resting:
    def __init__(self, services: Iterable[Service[Any]]) -> None:
        self._services = list(services)
        self._looked, self._used, self._rested = time.monotonic(), time.process_time(), 0.0
        if _IS_GLIBC:
            # Each thread would otherwise have a heap of its own, whose free end cannot be trimmed.
            _LIBC.mallopt(_M_ARENA_MAX, 1)

    def look(self) -> None:
        """Release caches and freed memory, if the process has worked and is now quiet. Call it as often as you like."""
        if (now := time.monotonic()) < self._looked + _LOOK_SECONDS:
            return
        before, self._used, self._looked = self._used, time.process_time(), now
        if self._used - before < _QUIET_SECONDS and self._used - self._rested > _BURST_SECONDS:
            for service in self._services:
                service.rest()
            gc.collect()
            if _IS_GLIBC:
                _LIBC.malloc_trim(0)
            self._rested = time.process_time()
