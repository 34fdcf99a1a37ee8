"""What a site and the cloud must agree on about the registry's models, beyond the messages themselves."""

from typing import Literal

Serving = Literal["download", "hosted", "sealed"]
MODEL_NAME = r"[a-z0-9][a-z0-9_-]{0,62}"
AT_ONCE = 8
"""Up to this many patients go one to a block and are answered in the request. More are sent as a job."""
