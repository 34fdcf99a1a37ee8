"""The `[edge.predictions]` settings."""

from pydantic import BaseModel, ConfigDict, Field


class PredictionSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    fit: bool = True
    """False for a light node, which fits nothing and predicts with the consortium's models as they come."""
    studies: tuple[str, ...] = ()
    """Studies to fit a local model for although the cloud has none: ready ones, or files in the site's directory."""
    refit_hours: float = Field(default=24, gt=0)
    """How old a local model gets, if the data have changed. One is refitted sooner when they grow by a quarter."""
    hosted_share: float = Field(default=0.5, ge=0, le=1)
    """The share of a hosted model's quota that the site may spend by itself. The rest is left to `site predict`."""
