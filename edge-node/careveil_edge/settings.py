"""The `[edge]` section of the settings."""

from careveil.service.settings import ServiceSettings


class EdgeSettings(ServiceSettings):
    pass
