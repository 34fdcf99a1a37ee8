"""What a site and the cloud must agree on about runs and models, beyond the messages themselves."""

import hashlib
from typing import Literal

OPEN = ("gathering", "running")
"""The states of a run that has not ended, in the order that it passes through them."""

PROTOCOL = 3
"""The version of a run's sums. It rises whenever their form changes, or that of any stage's parts."""


def mismatch(*, site: int, cloud: int) -> str | None:
    """Which side to upgrade, if a site and the cloud cannot work out a sum together."""
    if site == cloud:
        return None
    older, newer = ("site", "cloud") if site < cloud else ("cloud", "site")
    return f"the {older} has an older Careveil than the {newer}, and their sums differ; upgrade the {older}"


Serving = Literal["download", "hosted", "sealed"]
MODEL_NAME = r"[a-z0-9][a-z0-9_-]{0,62}"
AT_ONCE = 8
"""Up to this many patients go one to a block and are answered in the request. More are sent as a job."""


def job_id(scope: str, request: bytes) -> str:
    """The same request is the same job. A prediction's scope is `SITE/KEYS`."""
    return hashlib.sha256(scope.encode() + request).hexdigest()
