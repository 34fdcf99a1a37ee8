"""Outlasting an outage of the cloud, or of the link to it."""

import logging
import time
from collections.abc import Callable
from typing import TypeVar

from careveil.errors import UnavailableError

log = logging.getLogger(__name__)

T = TypeVar("T")

_RETRY_SECONDS = 1


def patiently(call: Callable[[], T], patience: float) -> T:
    """Repeat a call, which must bear that, for `patience` seconds from its first failure. It tells each cause once."""
    deadline, told = None, ""
    while True:
        try:
            return call()
        except UnavailableError as error:
            deadline = deadline or time.monotonic() + patience
            if (left := deadline - time.monotonic()) <= 0:
                raise
            if str(error) != told:
                log.warning("%s. Trying again for up to %.0f s.", told := str(error), left)
            time.sleep(_RETRY_SECONDS)
