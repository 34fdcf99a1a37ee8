"""The Celery app, and the one message that it carries."""

import logging
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from careveil_cloud.service import Cloud

if TYPE_CHECKING:
    from celery import Celery

log = logging.getLogger(__name__)

TAKE_JOB = "careveil.take_job.v1"


def celery_app(cloud: Cloud) -> "Celery":
    url = cloud.settings.jobs.broker_url
    return _app(str(url) if url else None, cloud.home / "queue")


def wake(cloud: Cloud, count: int = 1) -> None:
    """Tell the workers of `count` committed jobs. If the broker is down, they find the jobs once it is back."""
    from kombu.exceptions import OperationalError

    try:
        for _ in range(count):
            celery_app(cloud).send_task(TAKE_JOB)
    except (OperationalError, OSError):
        log.warning("the job broker does not answer; jobs wait in the database")


@cache
def _app(url: str | None, folder: Path) -> "Celery":
    from celery import Celery

    app = Celery("careveil", set_as_current=False, fixups=[])
    app.conf.update(
        accept_content=["json"],
        task_serializer="json",
        task_ignore_result=True,
        task_default_queue="careveil",
        task_publish_retry=False,
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
    )
    if url:
        patience = {"socket_timeout": 5, "socket_connect_timeout": 2, "max_retries": 0}
        app.conf.update(broker_url=url, broker_transport_options=patience)
    else:
        folder.mkdir(mode=0o700, exist_ok=True)
        app.conf.update(
            broker_url="filesystem://",
            broker_transport="careveil_cloud.jobs.folder:Transport",
            broker_transport_options={"data_folder_in": folder, "data_folder_out": folder, "polling_interval": 0.02},
        )
    return app
