from sqlalchemy import Column, Double, LargeBinary, String, Table

from careveil_cloud.schema import metadata

sites = Table(
    "sites",
    metadata,
    Column("name", String(63), primary_key=True),
    Column("signing_key", LargeBinary, nullable=False),
    Column("exchange_key", LargeBinary, nullable=False),
    Column("enrolled", Double, nullable=False),
    Column("revoked", Double),
)

invitations = Table(
    "invitations",
    metadata,
    Column("site", String(63), primary_key=True),
    Column("secret_sha256", String(64), nullable=False, unique=True),
    Column("expires", Double, nullable=False),
    # The fingerprint of the keys that used it, so that a site whose answer was lost can ask again.
    Column("used_by", String(39)),
)
