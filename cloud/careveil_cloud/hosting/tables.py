from sqlalchemy import BigInteger, Column, Double, ForeignKey, LargeBinary, String, Table

from careveil_cloud.schema import metadata

# By the model's name, so that a new version gives no site a fresh quota.
quotas = Table(
    "quotas",
    metadata,
    Column("model", ForeignKey("models.name"), primary_key=True),
    Column("patients", BigInteger, nullable=False),
)

quota_use = Table(
    "quota_use",
    metadata,
    Column("model", ForeignKey("quotas.model"), primary_key=True),
    Column("site", String(63), primary_key=True),
    Column("used", BigInteger, nullable=False),
    # This site's own quota, where it differs from the model's.
    Column("patients", BigInteger),
)

# The replies that were charged for and given at once, by the hash of their keys and request.
paid_replies = Table(
    "paid_replies",
    metadata,
    Column("request", String(64), primary_key=True),
    Column("made", Double, nullable=False, index=True),
    Column("reply", LargeBinary, nullable=False),
)
