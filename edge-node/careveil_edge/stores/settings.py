"""The `[edge.stores]` settings."""

from pydantic import BaseModel, ConfigDict, Field


class StoreSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    padded_rows: int | None = Field(default=None, ge=1, le=2**20)
    """Has the cloud compute the gradients of `bounded-logistic` runs, on a store of this many rows whatever the cohort
    holds. The cloud sees the number, so choose a round one. Left out: the site computes them itself."""
