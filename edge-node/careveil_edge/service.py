"""The edge node, opened from its directory."""

from careveil.service.base import StoringService
from careveil_edge.schema import metadata
from careveil_edge.settings import EdgeSettings


class Edge(StoringService[EdgeSettings]):
    section = "edge"
    settings_type = EdgeSettings
    metadata = metadata
