"""The `[gateway]` section of the settings."""

from careveil.service.settings import ServiceSettings


class GatewaySettings(ServiceSettings):
    pass
