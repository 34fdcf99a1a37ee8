from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field


class UplinkSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    url: str | None = None
    """Where the cloud is, if no longer at the address in the invitation. Its key must be the same."""
    ca_file: Path | None = None
    """The private authority that issued the cloud's certificate. Left out: the invitation's, or the machine's."""
    proxy: str | None = Field(default=None, pattern=r"^https?://\S+$")
    """The hospital's outbound proxy. The environment's proxy variables are not read."""
