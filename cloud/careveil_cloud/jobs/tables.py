"""Jobs, with their inputs and results, so that any replica or worker can go on with any of them."""

from sqlalchemy import JSON, Column, Double, ForeignKey, Index, Integer, LargeBinary, String, Table, Text

from careveil_cloud.schema import metadata

jobs = Table(
    "jobs",
    metadata,
    Column("id", String(64), primary_key=True),
    Column("site", String(63), index=True),
    Column("kind", String(32), nullable=False),
    Column("arguments", JSON, nullable=False),
    Column("state", String(8), nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("worker", String(32)),
    Column("submitted", Double, nullable=False),
    Column("changed", Double, nullable=False),
    Column("error", Text),
    Column("error_status", Integer),
    Index(None, "state", "submitted"),
)

# The input until the job ends, then its result. Kept apart because SQLite rewrites a whole row to change one column.
job_payloads = Table(
    "job_payloads",
    metadata,
    Column("job", ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    Column("payload", LargeBinary, nullable=False),
)
