from sqlalchemy import BigInteger, Boolean, Column, Double, LargeBinary, String, Table, Text

from careveil_edge.records.tables import PATIENT_DATA
from careveil_edge.schema import metadata

fits = Table(
    "fits",
    metadata,
    Column("question", String(64), primary_key=True, comment="Names a cohort, features and targets"),
    Column("given", Text, nullable=False, comment="Names the cloud's models that it was fitted beside"),
    Column("revisions", BigInteger, nullable=False, comment="How much data the site had"),
    Column("started", Double, nullable=False, comment="Seconds since the epoch"),
    Column("incomplete", Boolean, nullable=False, comment="A hosted model could not be reached"),
    Column("holds_rows", Boolean, nullable=False, comment="If so, any erasure deletes it"),
    Column("content", LargeBinary, nullable=False),
)

hosted_answers = Table(
    "hosted_answers",
    metadata,
    Column("patient", String(64), primary_key=True),
    Column("model", String(80), primary_key=True),
    Column("inputs", String(32), primary_key=True, comment="A hash of the row that was asked about"),
    Column("answers", Text, nullable=False, comment="A JSON list of numbers"),
    info=PATIENT_DATA,
)

hosted_wishes = Table(
    "hosted_wishes",
    metadata,
    Column("patient", String(64), primary_key=True, comment="Looked at, and not yet put to the hosted models"),
    info=PATIENT_DATA,
)

hosted_spending = Table(
    "hosted_spending",
    metadata,
    Column("name", String(63), primary_key=True),
    Column("spent", BigInteger, nullable=False, comment="Of the quota, by the site itself"),
)
