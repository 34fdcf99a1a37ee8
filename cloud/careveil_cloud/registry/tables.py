from sqlalchemy import Column, Double, ForeignKey, Integer, LargeBinary, String, Table, Text

from careveil_cloud.schema import metadata

models = Table(
    "models",
    metadata,
    Column("name", String(63), primary_key=True),
    Column("latest", Integer, nullable=False),
    Column("current", Integer),
    # Set for a model that is offered to this site alone.
    Column("site", String(63), ForeignKey("sites.name")),
)

versions = Table(
    "model_versions",
    metadata,
    Column("name", String(63), ForeignKey("models.name"), primary_key=True),
    Column("version", Integer, primary_key=True, autoincrement=False),
    Column("serving", String(8), nullable=False),
    Column("sha256", String(64), nullable=False),
    Column("provenance", Text, nullable=False),
    Column("created", Double, nullable=False),
    # The version that was current when this one was promoted: where a rollback goes.
    Column("replaced", Integer),
    Column("release", LargeBinary, nullable=False),
    Column("offered", LargeBinary, nullable=False),
    Column("withheld", LargeBinary),
    # Signed. A job adds them.
    Column("surrogates", LargeBinary),
)
