"""What `cloud check` looks at beyond what every service has."""

from careveil import trust
from careveil.service.checks import Checkup
from careveil_cloud.jobs import broker
from careveil_cloud.service import Cloud


def check_cloud(cloud: Cloud, checkup: Checkup) -> None:
    with checkup.trying("cloud"):
        trust.check_cloud_address(cloud.settings.base_url)
    if (url := cloud.settings.jobs.broker_url) and (cause := broker.fault(cloud)):
        checkup.fault("cloud", f"cannot use the broker at {url.host}:{url.port}: {cause}")
