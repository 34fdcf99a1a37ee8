"""What `cloud check` looks at beyond what every service has."""

from careveil.addresses import check_cloud_address
from careveil.service.checks import Checkup, direct_host
from careveil.service.tls import authorities, certificates_in, check_certificate, refusal
from careveil_cloud.jobs import broker
from careveil_cloud.service import Cloud


def check_cloud(cloud: Cloud, checkup: Checkup) -> None:
    with checkup.trying("cloud"):
        check_cloud_address(cloud.settings.base_url)
    with checkup.trying("cloud"):
        _check_issuer(cloud, checkup)
    if (url := cloud.settings.jobs.broker_url) and (cause := broker.fault(cloud)):
        checkup.fault("cloud", f"cannot use the broker at {url.host}:{url.port}: {cause}")


def _check_issuer(cloud: Cloud, checkup: Checkup) -> None:
    settings, directory = cloud.settings, cloud.directory
    authority = certificates_in(directory / settings.tls_authority) if settings.tls_authority else None
    if not (settings.tls_certificate and (host := direct_host(settings))):
        return
    files = directory / settings.tls_certificate, settings.tls_key and directory / settings.tls_key
    check_certificate(*files)
    # What is wrong whoever issued it has been named already.
    if refusal(*files, host, None) or not (cause := refusal(*files, host, authorities(authority))):
        return
    if authority:
        checkup.fault(
            "cloud", f"`tls_authority` does not vouch for the certificate: {cause}; is an intermediate missing?"
        )
    else:
        checkup.warn("cloud", f"sites may refuse the certificate: {cause}; name its issuer as `tls_authority`")
