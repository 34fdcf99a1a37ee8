from sqlalchemy import Column, Double, Integer, String, Table, Text

from careveil_gateway.schema import metadata

rejects = Table(
    "rejects",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("time", Double, nullable=False),
    Column("sender", String, nullable=False),
    Column("position", Text, nullable=False),
    Column("reason", Text, nullable=False),
    comment="Where each stood in its input and why it was refused, and nothing of its content",
)
