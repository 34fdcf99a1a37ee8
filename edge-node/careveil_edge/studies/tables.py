from sqlalchemy import Boolean, Column, Double, Integer, LargeBinary, String, Table, Text

from careveil_edge.schema import metadata

offers = Table(
    "offers",
    metadata,
    Column("run", String(32), primary_key=True),
    Column("study", String(63), nullable=False, index=True),
    Column("received", Double, nullable=False),
    Column("state", String(12), nullable=False, comment="The run's, as the cloud last told it"),
    Column("decision", String(12), nullable=False, comment="waiting, accepted or declined"),
    Column("decided_by", String),
    Column("reason", Text, nullable=False, comment="For the admin: why it waits, was declined or failed"),
    Column("offer", LargeBinary, nullable=False, comment="The Offer as first seen, which is what gets approved"),
)

approvals = Table(
    "approvals",
    metadata,
    Column("digest", String(64), primary_key=True),
    Column("approved", Boolean, nullable=False),
    Column("fingerprints", Text, nullable=False, comment="JSON: those of the other sites, by name"),
    Column("admin", String, nullable=False),
)

# The key of each other site in the last run with it that this site agreed to.
peers = Table(
    "peers",
    metadata,
    Column("site", String(63), primary_key=True),
    Column("fingerprint", String(39), nullable=False),
)

policy = Table(
    "policy",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("content", Text, nullable=False),
)
