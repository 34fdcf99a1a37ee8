"""The `[edge.predictions]` settings."""

from pydantic import BaseModel, ConfigDict, Field


class PredictionSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    studies: tuple[str, ...] = ()
    """Studies to fit a local model for although the cloud has none: ready ones, or files in the site's directory."""
    refit_hours: float = Field(default=24, gt=0)
    """How old a local model gets, if the data have changed. One is refitted sooner when they grow by a quarter."""
    hosted_share: float = Field(default=0.5, ge=0, le=1)
    """The share of a hosted model's quota that the site may spend by itself. The rest is left to `site predict`."""
