"""The `[edge]` section of the settings."""

from zoneinfo import ZoneInfo

from careveil.service.settings import ServiceSettings
from careveil_edge.ensembles.settings import PredictionSettings
from careveil_edge.uplink.settings import UplinkSettings


class EdgeSettings(ServiceSettings):
    time_zone: ZoneInfo | None = None
    """The hospital's, such as `Europe/Athens`. Patients are rescored at its midnight. Left out: the machine's."""
    predictions: PredictionSettings = PredictionSettings()
    uplink: UplinkSettings = UplinkSettings()
