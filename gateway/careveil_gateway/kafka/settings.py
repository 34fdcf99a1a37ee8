"""The `[gateway.kafka]` section of the settings. How to reach the brokers is under `[kafka]`."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator


class TopicSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    topics: tuple[str, ...] = Field(min_length=1)
    """Each is a source, under its own name."""
    group: str | None = None
    """Left out: `careveil-` and the site's name."""
    dead_letters: str = "careveil.dead-letters"
    session_seconds: int = Field(default=30, ge=3, le=300)
    """How long the partitions of a consumer that has died wait before another takes them."""

    @model_validator(mode="after")
    def _make_no_loop(self) -> Self:
        if self.dead_letters in self.topics:
            raise ValueError("`dead_letters` cannot be one of the `topics`")
        return self
