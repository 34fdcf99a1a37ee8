"""The `[dashboard]` section of the settings."""

from pydantic import Field

from careveil.service.settings import ServiceSettings


class DashboardSettings(ServiceSettings):
    title: str | None = None
    """The hospital's name, as the pages show it. Left out: the site's name."""
    idle_minutes: int = Field(default=30, gt=0)
    """A user who opens no page for this long is signed out."""
    max_request_bytes: int = Field(default=64 * 2**10, gt=0)
