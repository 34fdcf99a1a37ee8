"""The edge node, opened from its directory."""

from datetime import UTC, datetime
from functools import cached_property

from careveil.service.base import StoringService
from careveil_edge.schema import metadata
from careveil_edge.settings import EdgeSettings
from careveil_edge.uplink.client import Uplink


class Edge(StoringService[EdgeSettings]):
    section = "edge"
    settings_type = EdgeSettings
    metadata = metadata

    @cached_property
    def uplink(self) -> Uplink:
        return Uplink(self)

    def now(self) -> datetime:
        """The time at the hospital."""
        return datetime.now(UTC).astimezone(self.settings.time_zone)

    def close(self) -> None:
        if "uplink" in self.__dict__:
            self.uplink.close()
        super().close()
