from sqlalchemy import BigInteger, Column, Double, Index, Integer, String, Table

from careveil_edge.schema import metadata

jobs = Table(
    "jobs",
    metadata,
    Column("kind", String(32), primary_key=True),
    Column("subject", String(64), primary_key=True),
    Column("priority", Integer, nullable=False, comment="The lowest goes first"),
    Column("due", Double, nullable=False, comment="Seconds since the epoch"),
    Column("ticket", BigInteger, nullable=False, comment="Changes with each request"),
    Column("attempts", Integer, nullable=False),
    Index(None, "priority", "due"),
)
