from sqlalchemy import Boolean, Column, Double, ForeignKey, Integer, LargeBinary, String, Table, Text

from careveil_cloud.schema import metadata

runs = Table(
    "runs",
    metadata,
    Column("id", String(32), primary_key=True),
    Column("name", String(63), nullable=False, index=True, comment="The study's"),
    Column("open_name", String(63), unique=True, comment="The same until the run ends: a study has one open run"),
    Column("study", Text, nullable=False),
    Column("options", Text, nullable=False),
    Column("submitted_by", String, nullable=False),
    Column("submitted", Double, nullable=False),
    Column("base_version", Integer, comment="Of the model that the run starts from"),
    Column("ended", Double),
    Column("reason", Text, nullable=False, default=""),
    Column("model_version", Integer),
    Column("results", Text),
)

progress = Table(
    "run_progress",
    metadata,
    Column("run", String(32), ForeignKey("runs.id"), primary_key=True),
    Column("version", Integer, nullable=False, default=0, comment="Every change is a compare-and-swap on it"),
    Column("state", String(12), nullable=False),
    Column("step", Integer, nullable=False, default=0),
    Column("stage", String(40), nullable=False, default=""),
    Column("round", Integer, nullable=False, default=0),
    Column("deadline", Double, index=True),
    Column("overdue", Integer, nullable=False, default=0, comment="How many deadlines this step has passed"),
    Column("task", LargeBinary),
    Column("coordinator", LargeBinary),
)

members = Table(
    "run_members",
    metadata,
    Column("run", String(32), ForeignKey("runs.id"), primary_key=True),
    Column("site", String(63), ForeignKey("sites.name"), primary_key=True, index=True),
    Column("signing_key", LargeBinary, nullable=False),
    Column("exchange_key", LargeBinary, nullable=False),
    Column("standing", String(12), nullable=False, default="invited"),
    Column("charged", Boolean, nullable=False, default=False, comment="A site's ledger counter is the count of these"),
    Column("misses", Integer, nullable=False, default=0, comment="Times dropped since it last answered"),
    Column("asked", Integer, nullable=False, default=0),
    Column("answered", Integer, nullable=False, default=0),
    Column("answer", LargeBinary),
)

events = Table(
    "run_events",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("run", String(32), ForeignKey("runs.id"), nullable=False, index=True),
    Column("time", Double, nullable=False),
    Column("text", Text, nullable=False),
)
