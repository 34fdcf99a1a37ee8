"""The `[edge]` section of the settings."""

from zoneinfo import ZoneInfo

from careveil.service.settings import ServiceSettings
from careveil_edge.uplink.settings import UplinkSettings


class EdgeSettings(ServiceSettings):
    time_zone: ZoneInfo | None = None
    """The hospital's, such as `Europe/Athens`. Its midnight begins a new day of predictions. Left out: the machine's."""
    uplink: UplinkSettings = UplinkSettings()
