from sqlalchemy import BigInteger, Boolean, Column, Double, Index, String, Table, Text

from careveil_edge.records.tables import PATIENT_DATA
from careveil_edge.schema import metadata

# One row a patient, replaced whole, so that the list never disagrees with the predictions behind it.
assessments = Table(
    "assessments",
    metadata,
    Column("patient", String(64), primary_key=True),
    Column("revision", BigInteger, nullable=False, comment="Of the patient's data that it was made from"),
    Column("basis", String(64), nullable=False, comment="Names the day, the models and the rules"),
    Column("concern", String(16), nullable=False),
    Column("overdue", Boolean, nullable=False),
    Column("priority", Double, nullable=False),
    Column("answers", String(16), nullable=False, comment="A digest of the latest answers, for the worklist"),
    Column("standing", Text, nullable=False, comment="A Standing as JSON"),
    Column("forecasts", Text, nullable=False, comment="A list of Forecasts as JSON"),
    Index(None, "priority", "patient", "concern", "overdue", "answers"),
    Index(None, "concern", "overdue", "patient", "answers"),
    info=PATIENT_DATA,
)
