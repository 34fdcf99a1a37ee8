from sqlalchemy import Column, Double, Integer, LargeBinary, String, Table, Text

from careveil_edge.schema import metadata

# The current version of each model. Earlier ones stay in the cloud's registry.
models = Table(
    "models",
    metadata,
    Column("name", String(63), primary_key=True),
    Column("version", Integer, nullable=False),
    Column("serving", String(8), nullable=False),
    Column("sha256", String(64), nullable=False),
    Column("provenance", Text, nullable=False),
    Column("received", Double, nullable=False),
    Column("content", LargeBinary, nullable=False),
    Column("surrogates", Text, comment="As JSON, once the cloud has fitted them"),
)
