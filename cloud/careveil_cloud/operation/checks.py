"""What `cloud check` looks at beyond what every service has."""

from kombu.exceptions import OperationalError

from careveil import trust
from careveil.service.checks import Checkup
from careveil_cloud.jobs.broker import celery_app
from careveil_cloud.service import Cloud


def check_cloud(cloud: Cloud, checkup: Checkup) -> None:
    with checkup.trying("cloud"):
        trust.check_cloud_address(cloud.settings.base_url)
    if url := cloud.settings.jobs.broker_url:
        try:
            with celery_app(cloud).connection_for_write() as connection:
                connection.ensure_connection(max_retries=0)
        except OperationalError as error:
            checkup.fault("cloud", f"cannot use the broker at {url.host}:{url.port}: {error}")
