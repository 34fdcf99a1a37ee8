"""The `[cloud.jobs]` settings."""

from pydantic import BaseModel, ConfigDict, Field, RedisDsn


class JobSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    broker_url: RedisDsn | None = Field(default=None, repr=False)
    """Left out: a folder in the cloud's directory, which serves the workers of one machine."""
    workers: int = Field(default=1, ge=1)
    """How many `cloud serve` and `cloud worker` start. Each keeps one core busy."""
    lease_seconds: float = Field(default=15, gt=0)
    """How long a worker may be silent before its job goes to another."""
    keep_hours: float = Field(default=24, gt=0)
    """How long a job and its result are kept, from its end or, if it never ran, from its submission."""
    most_per_site: int = Field(default=64, ge=1)
    """The jobs and uncollected results that one site may have at a time."""
