"""The cloud, opened from its directory."""

from careveil.service.base import StoringService
from careveil_cloud.schema import metadata
from careveil_cloud.settings import CloudSettings


class Cloud(StoringService[CloudSettings]):
    section = "cloud"
    settings_type = CloudSettings
    metadata = metadata
