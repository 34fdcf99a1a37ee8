"""The `[cloud]` section of the settings."""

from pathlib import Path

from pydantic import Field

from careveil.service.heartbeat import Heartbeat
from careveil.service.settings import ServiceSettings
from careveil_cloud.inference.settings import InferenceSettings
from careveil_cloud.jobs.settings import JobSettings
from careveil_cloud.runs.settings import RunSettings
from careveil_cloud.stores.settings import StoreSettings


class CloudSettings(ServiceSettings):
    threads: int = Field(default=512, ge=2)
    """Each site keeps one waiting, and one more for each run that it is in. They are started as needed."""
    tls_authority: Path | None = None
    """The private authority that issued the certificate which sites see. Invitations carry it to them."""
    heartbeat: Heartbeat = Heartbeat()
    runs: RunSettings = RunSettings()
    jobs: JobSettings = JobSettings()
    inference: InferenceSettings = InferenceSettings()
    stores: StoreSettings = StoreSettings()
