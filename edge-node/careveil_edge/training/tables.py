from sqlalchemy import Column, Double, ForeignKey, Integer, LargeBinary, String, Table, Text

from careveil_edge.schema import metadata

# Both of these exist from a run's charge until it is over for the site.
cohorts = Table(
    "run_cohorts",
    metadata,
    Column("run", String(32), ForeignKey("offers.run"), primary_key=True),
    Column("frozen", Double, nullable=False),
    Column("patients", Text, nullable=False, comment="A JSON list of pseudonyms"),
)

positions = Table(
    "run_positions",
    metadata,
    Column("run", String(32), ForeignKey("offers.run"), primary_key=True),
    Column("step", Integer, nullable=False, default=0, comment="The last that was answered"),
    Column("used", Integer, nullable=False, default=0, comment="How many of the planned rounds"),
    Column("roster", Text, nullable=False, default="", comment="Of the last answer, separated by spaces"),
    Column("state", LargeBinary, comment="Secret: careveil.aggregation's, with the bytes of the last answer"),
)

findings = Table(
    "run_findings",
    metadata,
    Column("run", String(32), ForeignKey("offers.run"), primary_key=True),
    Column("warnings", Text, nullable=False, default="[]", comment="JSON"),
    Column("figures", Text, comment="JSON: the model's exact figures on this site's held-out patients"),
)
