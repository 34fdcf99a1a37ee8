"""What a token's holder may do."""

from enum import StrEnum


class Role(StrEnum):
    CLINICIAN = "clinician"
    RECORD_SYSTEM = "record-system"
    RESEARCHER = "researcher"
    SITE_ADMIN = "site-admin"
    PRIVACY_OFFICER = "privacy-officer"
    GATEWAY = "gateway"
    """Held by the gateway alone, so that nothing reaches the edge node's store without passing it."""


OVERSEERS = (Role.SITE_ADMIN, Role.PRIVACY_OFFICER)
"""Those who may see the site's runs, ledger, rejects and audit logs."""
