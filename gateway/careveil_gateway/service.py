"""The gateway, opened from its directory."""

from careveil.service.base import StoringService
from careveil_gateway.schema import metadata
from careveil_gateway.settings import GatewaySettings


class Gateway(StoringService[GatewaySettings]):
    section = "gateway"
    settings_type = GatewaySettings
    metadata = metadata
