"""Circuits and keys are in the database, so that any replica or worker can serve any site.

Large columns come last: SQLite reads through a row to reach a column.
"""

from sqlalchemy import BigInteger, Column, Double, ForeignKeyConstraint, Integer, LargeBinary, String, Table

from careveil_cloud.registry.tables import versions
from careveil_cloud.schema import metadata

circuits = Table(
    "circuits",
    metadata,
    Column("model", String(63), primary_key=True),
    Column("version", Integer, primary_key=True, autoincrement=False),
    Column("batch", Integer, primary_key=True, autoincrement=False),
    Column("spec", LargeBinary, nullable=False),
    Column("circuit", LargeBinary, nullable=False),
)

key_sets = Table(
    "key_sets",
    metadata,
    Column("site", String(63), primary_key=True),
    Column("id", String(64), primary_key=True),
    # Empty for a model that is not in the registry. Its circuit is then in the upload, as is that of a sealed model.
    Column("model", String(63)),
    Column("version", Integer),
    Column("batch", Integer),
    Column("uploaded", Double, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("upload", LargeBinary, nullable=False),
    ForeignKeyConstraint(["model", "version"], list(versions.primary_key)),
)
