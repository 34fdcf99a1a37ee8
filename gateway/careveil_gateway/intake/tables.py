"""What the gateway must remember between inputs. Keys are keyed hashes, and content is sealed."""

from sqlalchemy import Column, LargeBinary, String, Table

from careveil_gateway.schema import metadata

waiting = Table(
    "waiting",
    metadata,
    Column("key", String(32), primary_key=True),
    Column("alias", String(32), primary_key=True, index=True),
    Column("change", LargeBinary, nullable=False),
)

drugs = Table(
    "drugs",
    metadata,
    Column("reference", String(32), primary_key=True),
    Column("codes", LargeBinary, nullable=False),
)
