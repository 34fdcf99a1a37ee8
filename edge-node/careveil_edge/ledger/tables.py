from sqlalchemy import Column, Double, Integer, LargeBinary, String, Table, Text

from careveil_edge.schema import metadata

counter = Table(
    "ledger_counter",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("charges", Integer, nullable=False),
)

charges = Table(
    "ledger_charges",
    metadata,
    Column("number", Integer, primary_key=True, autoincrement=False),
    Column("run", String(32), nullable=False, unique=True),
    Column("study", String(63), nullable=False),
    Column("time", Double, nullable=False),
    Column("epsilon", Double, comment="Null without differential privacy"),
    Column("delta", Double, nullable=False),
    Column("cost", LargeBinary, nullable=False, comment="Little-endian doubles, at careveil.privacy.accounting.ORDERS"),
    Column("patients", Integer, comment="Null if every patient pays, since a restore lost the cohort"),
    Column("left_out", Integer, nullable=False),
)

# Most patients share their history with many others, so a cost is worked out once for each history.
histories = Table(
    "ledger_histories",
    metadata,
    Column("patient", String(64), primary_key=True),
    Column("charges", Text, nullable=False, comment="Their numbers, each followed by a space; merges can repeat one"),
    sqlite_with_rowid=False,
)
