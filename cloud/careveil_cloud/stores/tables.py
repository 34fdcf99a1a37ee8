from sqlalchemy import JSON, BigInteger, Column, ForeignKeyConstraint, LargeBinary, String, Table

from careveil_cloud.schema import metadata

stores = Table(
    "stores",
    metadata,
    Column("site", String(63), primary_key=True),
    Column("id", String(32), primary_key=True, comment="Also the id of its key"),
    Column("edition", BigInteger, nullable=False),
    Column("manifest", JSON, nullable=False, comment="The ids of that edition's blocks. No other block is kept"),
)

# Kept apart because SQLite rewrites a whole row to change one column.
store_keys = Table(
    "store_keys",
    metadata,
    Column("site", String(63), primary_key=True),
    Column("store", String(32), primary_key=True),
    Column("shape", LargeBinary, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("content", LargeBinary, nullable=False),
    ForeignKeyConstraint(["site", "store"], list(stores.primary_key), ondelete="CASCADE"),
)

store_blocks = Table(
    "store_blocks",
    metadata,
    Column("site", String(63), primary_key=True),
    Column("store", String(32), primary_key=True),
    Column("id", String(32), primary_key=True),
    Column("size", BigInteger, nullable=False),
    Column("content", LargeBinary, nullable=False),
    ForeignKeyConstraint(["site", "store"], list(stores.primary_key), ondelete="CASCADE"),
)
