from pydantic import BaseModel, ConfigDict, Field


class RunSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    poll_seconds: float = Field(default=20, gt=0, le=50)
    """The longest that a site's request waits for something to do."""
