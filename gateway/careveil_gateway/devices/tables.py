"""A day's readings come in many messages, so the gateway remembers them, sealed, to work out the day anew."""

from sqlalchemy import Column, LargeBinary, String, Table

from careveil_gateway.schema import metadata

device_days = Table(
    "device_days",
    metadata,
    Column("key", String(32), primary_key=True),
    Column("patient", String(32), nullable=False, index=True),
    Column("day", LargeBinary, nullable=False),
)
