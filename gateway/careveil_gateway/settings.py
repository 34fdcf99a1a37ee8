"""The `[gateway]` section of the settings."""

from zoneinfo import ZoneInfo

from pydantic import BaseModel, ConfigDict, Field, field_validator

from careveil.service.settings import ServiceSettings
from careveil_gateway.hl7v2.settings import CHARACTER_SETS, MllpSettings
from careveil_gateway.intake.items import DEVICE_USER
from careveil_gateway.kafka.settings import TopicSettings
from careveil_gateway.regions.settings import RegionSettings


class SourceSettings(BaseModel):
    """What is particular to one sending system."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    time_zone: ZoneInfo | None = None
    """The zone of its times that have none, if that is not the site's."""
    own_ids: bool = False
    """Its `Patient/1` or `Observation/1` is not that of the other sources."""
    character_set: str = "ASCII"
    """Of its HL7 v2 messages whose MSH-18 is empty, by the name that MSH-18 would give."""
    user_system: str = Field(default=DEVICE_USER, min_length=1)
    """The identifier system of the user ids in its device data."""

    @field_validator("character_set")
    @classmethod
    def _is_known(cls, name: str) -> str:
        if name.upper() not in CHARACTER_SETS:
            raise ValueError(f"it must be one of {', '.join(CHARACTER_SETS)}")
        return name.upper()


class GatewaySettings(ServiceSettings):
    identifier_system: str | None = Field(default=None, min_length=1)
    """The system of the hospital's record numbers. Left out: that of the first identifier of type MR to arrive."""
    identifier_synonyms: tuple[str, ...] = ()
    """Other names of that system, such as its OID or its assigning authority in HL7 v2."""
    keep_names: bool = True
    """Whether a display name is kept, encrypted, beside the record number."""
    waiting_days: float = Field(default=90, gt=0)
    """After this long, a record whose patient has not arrived is deleted: no erasure by number can find it."""
    sources: dict[str, SourceSettings] = Field(default_factory=dict)
    """By the name in the sender's token, or the one given to `--source`."""
    mllp: MllpSettings | None = None
    kafka: TopicSettings | None = None
    regions: RegionSettings | None = None
