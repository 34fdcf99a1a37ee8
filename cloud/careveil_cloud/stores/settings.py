"""The `[cloud.stores]` settings."""

from pydantic import BaseModel, ConfigDict, Field


class StoreSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    bytes_per_site: int = Field(default=4 * 2**30, ge=0)
    """The quota for all of one site's stores, with their keys."""
    cache_bytes: int = Field(default=2**30, ge=0)
    """How much of the stores' rows each worker keeps ready between steps. The rest is read again for each step."""
