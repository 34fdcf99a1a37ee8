"""What the gateway must remember between inputs. Keys are keyed hashes, and content is sealed."""

from sqlalchemy import Column, Integer, LargeBinary, String, Table

from careveil_gateway.schema import metadata

waiting = Table(
    "waiting",
    metadata,
    Column("key", String(32), primary_key=True),
    Column("alias", String(32), primary_key=True, index=True),
    Column("change", LargeBinary, nullable=False),
)

claims = Table(
    "claims",
    metadata,
    Column("name", String(32), primary_key=True, comment="A resource's type and id, or a type that the sender sends"),
    Column("server", String(32), primary_key=True),
    Column("sender", String(32), primary_key=True),
    Column("place", Integer, nullable=False, comment="Origins with the same place mean the same resource"),
)

drugs = Table(
    "drugs",
    metadata,
    Column("reference", String(32), primary_key=True),
    Column("codes", LargeBinary, nullable=False),
)
