"""How often a caller may ask, and how much a request may hold."""

import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from functools import cached_property
from typing import IO, Any, cast

import msgspec
from flask import Request
from werkzeug.exceptions import RequestEntityTooLarge
from werkzeug.wsgi import LimitedStream

from careveil.errors import InputError, TooLargeError

MAX_CALLERS = 100_000


class Allowance:
    """A token bucket for each caller. Past `MAX_CALLERS`, it forgets whoever has been quiet for longest."""

    def __init__(self, per_minute: int, clock: Callable[[], float] = time.monotonic) -> None:
        self.per_minute = per_minute
        self._clock = clock
        self._buckets: OrderedDict[str, tuple[float, float]] = OrderedDict()
        self._lock = threading.Lock()

    def spend(self, caller: str) -> int:
        """0 if the caller may go on, which is then counted. Otherwise the seconds to wait."""
        with self._lock:
            now = self._clock()
            left, then = self._buckets.pop(caller, (self.per_minute, now))
            left = min(left + (now - then) * self.per_minute / 60, self.per_minute)
            self._buckets[caller] = (left - 1 if left >= 1 else left, now)
            if len(self._buckets) > MAX_CALLERS:
                self._buckets.popitem(last=False)
        return 0 if left >= 1 else math.ceil((1 - left) * 60 / self.per_minute)


class BoundedRequest(Request):
    """Refuses a body that is too long or too deep, however it is sent."""

    @cached_property
    def stream(self) -> IO[bytes]:
        if self.content_length is None and self.max_content_length and "wsgi.input_terminated" in self.environ:
            return cast(IO[bytes], _WholeOrRefused(self.input_stream, self.max_content_length + 1, is_max=True))
        return super().stream

    def get_json(self, *arguments: Any, **options: Any) -> Any:
        try:
            found = super().get_json(*arguments, **options)
            msgspec.json.encode(found)  # JSON can escape half of a surrogate pair, which nothing can store or hash.
        except UnicodeEncodeError:
            raise InputError("the request's JSON holds an escape that is no Unicode character") from None
        except RecursionError:
            raise TooLargeError("the request's JSON is nested too deeply") from None
        return found


class _WholeOrRefused(LimitedStream):
    """Werkzeug's own stream cuts a chunked body at the limit, and passes the part on as if it were the whole."""

    def readinto(self, buffer: Any) -> int | None:
        count = super().readinto(buffer)
        if self.is_exhausted:
            raise RequestEntityTooLarge
        return count
