from sqlalchemy import Column, Double, Integer, LargeBinary, String, Table

from careveil_cloud.schema import metadata

sites = Table(
    "sites",
    metadata,
    Column("name", String(63), primary_key=True),
    Column("signing_key", LargeBinary, nullable=False),
    Column("exchange_key", LargeBinary, nullable=False),
    Column("enrolled", Double, nullable=False),
    Column("revoked", Double),
    # When the site's worker last asked for news.
    Column("seen", Double),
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

# The requests that may act only once, until their signatures are too old to be accepted.
spent_requests = Table(
    "spent_requests",
    metadata,
    Column("sha256", String(64), primary_key=True),
    Column("signed", Double, nullable=False, index=True),
)

# The cloud's own keys after its first.
cloud_keys = Table(
    "cloud_keys",
    metadata,
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("salt", LargeBinary, nullable=False),
    Column("public_key", LargeBinary, nullable=False),
    # Of `public_key`, by the key before.
    Column("signature", LargeBinary, nullable=False),
)
