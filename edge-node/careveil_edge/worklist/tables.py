from sqlalchemy import Column, Date, Double, String, Table

from careveil_edge.records.tables import PATIENT_DATA
from careveil_edge.schema import metadata

# The latest contact or snooze, which the whole team shares. The audit log has the earlier ones.
follow_ups = Table(
    "follow_ups",
    metadata,
    Column("patient", String(64), primary_key=True),
    Column("answers", String(16), nullable=False, comment="It stands while the assessment has this digest"),
    Column("progress", String(12), nullable=False, comment="contacted or snoozed"),
    Column("user", String, nullable=False),
    Column("time", Double, nullable=False),
    Column("until", Date),
    info=PATIENT_DATA,
)

caseloads = Table(
    "caseloads",
    metadata,
    Column("user", String, primary_key=True),
    Column("patient", String(64), primary_key=True, index=True),
    info=PATIENT_DATA,
)
