"""The `[cloud]` section of the settings."""

from careveil.service.settings import ServiceSettings


class CloudSettings(ServiceSettings):
    pass
