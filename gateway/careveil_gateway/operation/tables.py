from sqlalchemy import BigInteger, Column, String, Table

from careveil_gateway.schema import metadata

# In the database, since HTTP, MLLP, Kafka and `site import` each take records in a process of their own.
intake_totals = Table(
    "intake_totals",
    metadata,
    Column("outcome", String(16), primary_key=True),
    Column("records", BigInteger, nullable=False),
)
