from sqlalchemy import Column, LargeBinary, String, Table

from careveil_gateway.schema import metadata

wishes = Table(
    "wishes",
    metadata,
    Column("patient", String(32), primary_key=True),
    Column("wish", LargeBinary, nullable=False),
    comment="The latest word on training, sealed. Erasure keeps it, or an old permission would count again",
)
