"""The `[gateway]` section of the settings."""

from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field

from careveil.service.settings import ServiceSettings


class SourceSettings(BaseModel):
    """What is particular to one sending system."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    time_zone: ZoneInfo | None = None
    """The zone of its times that have none, if that is not the site's."""
    own_ids: bool = False
    """Its `Patient/1` or `Observation/1` is not that of the other sources."""


class GatewaySettings(ServiceSettings):
    identifier_system: str | None = Field(default=None, min_length=1)
    """The system of the hospital's record numbers. Left out: that of the first identifier of type MR to arrive."""
    identifier_synonyms: tuple[str, ...] = ()
    """Other names of that system, such as its OID or its assigning authority in HL7 v2."""
    keep_names: bool = True
    """Whether a display name is kept, encrypted, beside the record number."""
    time_zone: ZoneInfo | None = None
    """A fact is dated by the day in this zone. Left out: by the day that the source wrote."""
    sources: dict[str, SourceSettings] = Field(default_factory=dict)
    """By the name in the sender's token, or the one given to `--source`."""
