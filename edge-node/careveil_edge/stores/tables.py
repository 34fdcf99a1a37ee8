from sqlalchemy import JSON, BigInteger, Boolean, Column, Double, ForeignKey, Integer, LargeBinary, String, Table, Text

from careveil_edge.records.tables import PATIENT_DATA
from careveil_edge.schema import metadata

stores = Table(
    "stores",
    metadata,
    Column("id", String(32), primary_key=True),
    Column("name", String(63), nullable=False, unique=True, comment="The study's"),
    Column("edition", BigInteger, nullable=False, comment="Grows with each change to the rows"),
    Column("study", Text, nullable=False, comment="JSON"),
    Column("statistics", LargeBinary, nullable=False, comment="By which the rows are filled and scaled"),
    Column("owner", LargeBinary, nullable=False, comment="Secret: the key of the ciphertexts"),
    Column("summary", LargeBinary, comment="Of this edition's rows, from when they are uploaded"),
)

# What each ciphertext holds, so that a block can be made anew without one patient.
stored_rows = Table(
    "stored_rows",
    metadata,
    Column("store", String(32), ForeignKey("stores.id", ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("patient", String(64), nullable=False, index=True),
    Column("numbers", LargeBinary, nullable=False, comment="Little-endian doubles, laid out by the store's shape"),
    info=PATIENT_DATA,
)

trainings = Table(
    "store_trainings",
    metadata,
    Column("store", String(32), ForeignKey("stores.id", ondelete="CASCADE"), primary_key=True),
    Column("state", String(8), nullable=False, comment="running, finished or failed"),
    Column("started", Double, nullable=False),
    Column("started_by", Text, nullable=False),
    Column("edition", BigInteger, nullable=False, comment="The one that the progress was made on"),
    Column("steps", Integer, nullable=False),
    Column("touched", Double, nullable=False, comment="When a process last worked on it"),
    Column("model", Text, comment="Its id, once there is one"),
    Column("notes", JSON, nullable=False, comment="How it had to adapt, or why there is no model"),
    Column("progress", LargeBinary),
)

uploads = Table(
    "store_uploads",
    metadata,
    Column("name", String(63), primary_key=True, comment="The study's, which may have no store yet"),
    Column("state", String(8), nullable=False, comment="running, finished or failed"),
    Column("started", Double, nullable=False),
    Column("started_by", Text, nullable=False),
    Column("touched", Double, nullable=False, comment="When a process last worked on it"),
    Column("study", Text, comment="JSON, until the store has its rows"),
    Column("learner", String(8)),
    Column("replace", Boolean, nullable=False),
    Column("notes", JSON, nullable=False, comment="What was wrong with the data, or why it failed"),
)

# A padded store's key and rows are only in the worker's memory: a worker that starts again replaces it.
padded_stores = Table(
    "padded_stores",
    metadata,
    Column("id", String(32), primary_key=True),
    Column("run", String(32), nullable=False),
)
