"""The `[cloud.inference]` settings."""

import os

from pydantic import BaseModel, ConfigDict, Field


class InferenceSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    processes: int = Field(default=min(os.cpu_count() or 1, 8), ge=1)
    """The most that answer requests at once. Each is started when it is first needed."""
    cache_bytes: int = Field(default=2**30, gt=0)
    """How much of circuits and keys each process keeps ready. It always keeps those that it used last."""
    evaluation_seconds: float = Field(default=300, gt=0)
    """When an evaluation is given up."""
    max_key_bytes: int = Field(default=512 * 2**20, gt=0)
    """The largest upload of evaluation keys, with encrypted weights if there are any."""
    key_bytes_per_site: int = Field(default=2 * 2**30, gt=0)
    """Past this, a site's oldest keys are deleted. It uploads them again if it needs them."""
