"""The tables of the edge node's database."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Date,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    String,
    Table,
    Text,
    false,
)

from careveil.service import audit, token_register
from careveil.service.database import new_metadata

metadata = new_metadata()
audit.define_tables(metadata)
token_register.define_tables(metadata)


PATIENT_DATA = {"patient_data": True}
"""The `info` of each table whose rows an erasure deletes by their `patient` column."""


# --- Patients and their records ---
patients = Table(
    "patients",
    metadata,
    Column("patient", String(64), primary_key=True),
    Column("revision", BigInteger, nullable=False, default=0, comment="Grows with each change to the patient's data"),
    Column(
        "present",
        Boolean,
        nullable=False,
        default=False,
        comment="Facts have come under this pseudonym, and are not erased",
    ),
    Column("merged_into", String(64), index=True, comment="Always a pseudonym that is not itself merged"),
    Column("training", Boolean, nullable=False, default=True),
    Column("consent_version", Text, nullable=False, default=""),
    Column(
        "withdrawn_at", Double, index=True, comment="The last opt-out, erasure or merge, in seconds since the epoch"
    ),
    Column("consent_begins", Double, comment="Of the permission to train, in seconds since the epoch"),
    Column("consent_lapses", Double, index=True, comment="Emptied once the lapse has been carried out"),
)

# Stored in order of patient, so that reading one patient, or all of them, is one pass.
records = Table(
    "records",
    metadata,
    Column("patient", String(64), primary_key=True, comment="Empty for the retraction of an unknown record"),
    Column("source", String(64), primary_key=True, unique=True),
    Column("version", Text, nullable=False),
    Column("facts", Text, nullable=False, comment="As records/lines.py writes them; empty if retracted"),
    info=PATIENT_DATA,
    sqlite_with_rowid=False,
)

imported_tables = Table(
    "imported_tables",
    metadata,
    Column("study", String(64), primary_key=True),
    Column("columns", Text, nullable=False, comment="A JSON list of names"),
    Column("declared", Text, comment="The study that it was imported for, as JSON, which says what was kept"),
    Column("imported", Double, nullable=False, server_default="0"),
)

table_rows = Table(
    "table_rows",
    metadata,
    Column("study", String(64), ForeignKey(imported_tables.c.study), primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("patient", String(64), nullable=False, index=True),
    Column("cells", Text, nullable=False, comment="A JSON list of text, in the order of the table's columns"),
    info=PATIENT_DATA,
)

gene_lists = Table(
    "gene_lists",
    metadata,
    Column("sha256", String(64), primary_key=True),
    Column("genes", Text, nullable=False, comment="An assay's, as a JSON list"),
)

genomes = Table(
    "genomes",
    metadata,
    Column("patient", String(64), primary_key=True, comment="Of pseudonyms that were merged, the latest genome counts"),
    Column("received", Double, nullable=False),
    Column("gene_list", String(64), ForeignKey(gene_lists.c.sha256), nullable=False),
    Column("calls", LargeBinary, nullable=False, comment="A careveil.genomes.packing.Packed"),
    Column("tumour_type", Text, comment="The latest answer for this genome, as JSON"),
    info=PATIENT_DATA,
)

# --- The worker's queue ---
jobs = Table(
    "jobs",
    metadata,
    Column("kind", String(32), primary_key=True),
    Column("subject", String(64), primary_key=True),
    Column("priority", Integer, nullable=False, comment="The lowest goes first"),
    Column("due", Double, nullable=False, comment="Seconds since the epoch"),
    Column("ticket", BigInteger, nullable=False, comment="Changes with each request"),
    Column("attempts", Integer, nullable=False),
    Index(None, "priority", "due"),
)

# --- The cloud, and what has left for it ---
membership = Table(
    "membership",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("url", String, nullable=False),
    Column("site", String(63), nullable=False),
    Column("cloud_id", LargeBinary, nullable=False),
    Column("cloud_key", LargeBinary, nullable=False),
    Column("tls_authority", LargeBinary, nullable=False),
    # When the cloud last answered the worker.
    Column("heard", Double),
)

# A message that is sent again, such as an idle poll, is counted in its first row.
sent = Table(
    "sent",
    metadata,
    Column("route", String, primary_key=True),
    Column("sha256", String(64), primary_key=True),
    Column("kind", String(12), nullable=False),
    Column("study", String(63)),
    Column("size", BigInteger, nullable=False),
    Column("epsilon", Double, nullable=False),
    Column("first", Double, nullable=False, index=True),
    Column("last", Double, nullable=False),
    Column("times", BigInteger, nullable=False),
)

restores = Table(
    "restores",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("backup", Double, comment="When the backup was made; null if the database was put back in another way"),
    Column("noticed", Double, nullable=False),
    Column("is_held", Boolean, nullable=False, comment="Patients' wishes since the backup are yet to be made again"),
    Column("awaits_ledger", Boolean, nullable=False, comment="The ledger has not been compared with the cloud's since"),
    comment="One row at most: the latest restore",
)

# --- The privacy ledger ---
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
    Column("is_update", Boolean, nullable=False, server_default=false()),
)

# Most patients share their history with many others, so a cost is worked out once for each history.
histories = Table(
    "ledger_histories",
    metadata,
    Column("patient", String(64), primary_key=True),
    Column("charges", Text, nullable=False, comment="Their numbers, each followed by a space; merges can repeat one"),
    sqlite_with_rowid=False,
)

# --- Studies and runs ---
policy = Table(
    "policy",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("content", Text, nullable=False),
)

offers = Table(
    "offers",
    metadata,
    Column("run", String(32), primary_key=True),
    Column("study", String(63), nullable=False, index=True),
    Column("received", Double, nullable=False),
    Column("state", String(12), nullable=False, comment="The run's, as the cloud last told it"),
    Column("decision", String(12), nullable=False, comment="waiting, accepted or declined"),
    Column("decided_by", String),
    Column("reason", Text, nullable=False, comment="For the admin: why it waits, was declined or failed"),
    Column("offer", LargeBinary, nullable=False, comment="The Offer as first seen, which is what gets approved"),
    Column("run_key", LargeBinary, comment="Secret: the key of the site's masks, while it is in the run"),
)

approvals = Table(
    "approvals",
    metadata,
    Column("digest", String(64), primary_key=True),
    Column("approved", Boolean, nullable=False),
    Column("fingerprints", Text, nullable=False, comment="JSON: those of the other sites, by name"),
    Column("admin", String, nullable=False),
    Column(
        "runs", Integer, nullable=False, server_default="1", comment="The allowance: how many runs of the study, in all"
    ),
    Column("cost", LargeBinary),
)
"""`cost` is that of the whole allowance, stored as a charge's is. Where it is empty, the study's plan gives it."""

# The key by which this site last knew each other site.
peers = Table(
    "peers",
    metadata,
    Column("site", String(63), primary_key=True),
    Column("fingerprint", String(39), nullable=False),
    Column("admin", String, comment="Null if no admin has seen the key"),
)

# A cohort and a position exist from a run's charge until it is over for the site.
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

# --- Encrypted stores ---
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

uploads = Table(
    "store_uploads",
    metadata,
    Column("name", String(63), primary_key=True, comment="The study's, which may have no store yet"),
    Column("state", String(8), nullable=False, comment="running, finished or failed"),
    Column("started", Double, nullable=False),
    Column("started_by", Text, nullable=False),
    Column("study", Text, comment="JSON, until the store has its rows"),
    Column("learner", String(8)),
    Column("replace", Boolean, nullable=False),
    Column("notes", JSON, nullable=False, comment="What was wrong with the data, or why it failed"),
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

# A padded store's key and rows are only in the worker's memory: a worker that starts again replaces it.
padded_stores = Table(
    "padded_stores",
    metadata,
    Column("id", String(32), primary_key=True),
    Column("run", String(32), nullable=False),
)

# --- Models and predictions ---
# The current version of each model. Earlier ones stay in the cloud's registry.
models = Table(
    "models",
    metadata,
    Column("name", String(63), primary_key=True),
    Column("version", Integer, nullable=False),
    Column("serving", String(8), nullable=False),
    Column("sha256", String(64), nullable=False),
    Column("provenance", Text, nullable=False),
    Column("received", Double, nullable=False),
    Column("content", LargeBinary, nullable=False),
    Column("surrogates", Text, comment="As JSON, once the cloud has fitted them"),
)

# The cloud's current version, where the site has kept an older one in `models`.
passed_over_models = models.to_metadata(metadata, name="passed_over_models")

model_checks = Table(
    "model_checks",
    metadata,
    Column("name", String(63), primary_key=True),
    Column("content", Text, nullable=False),
)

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

hosted_spending = Table(
    "hosted_spending",
    metadata,
    Column("name", String(63), primary_key=True),
    Column("spent", BigInteger, nullable=False, comment="Of the quota, by the site itself"),
)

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
    Column("alerted", Boolean, nullable=False, server_default=false()),
    Column("mark", String(12), comment="The contact or snooze that stands"),
    Column("until", Date, comment="When that snooze ends"),
    Column("standing", Text, nullable=False, comment="A Standing as JSON"),
    Column("forecasts", Text, nullable=False, comment="A list of Forecasts as JSON"),
    Index("ix_assessments_ranking", "priority", "patient", "concern", "overdue", "alerted", "mark", "until"),
    Index("ix_assessments_groups", "concern", "overdue", "alerted", "mark", "until", "patient"),
    info=PATIENT_DATA,
)

# --- The clinic ---
# Alerts and marks keep the pseudonym that they were made under, and are read through any later merge.
alerts = Table(
    "alerts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("patient", String(64), nullable=False, index=True),
    Column("issue", Text, nullable=False),
    Column("label", Text, nullable=False),
    Column("kind", String(12), nullable=False),
    Column("date", String(10), comment="Of the answer"),
    Column("value", Double),
    Column("reference", Double, comment="The score before"),
    Column("predicted", Double),
    Column("horizon_days", Integer),
    Column("opened", Double, nullable=False, comment="Seconds since the epoch"),
    Column("closed", Double),
    Column("ending", String(12)),
    Column("follow_up", Integer, comment="The contact that closed it, or the snooze that it has had"),
    Index(None, "kind", "closed", "opened"),
    info=PATIENT_DATA,
)

marks = Table(
    "marks",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("patient", String(64), nullable=False, index=True),
    Column("progress", String(12), nullable=False, comment="contacted or snoozed"),
    Column("outcome", String(16)),
    Column("user", String, nullable=False),
    Column("time", Double, nullable=False),
    Column("until", Date),
    Column("undone_by", String),
    Column("undone", Double),
    Column("answers", String(16), nullable=False, comment="The digest of the page on which it was made"),
    Column("seen", Text, nullable=False, comment="JSON: the dates and scores known then, by concept"),
    info=PATIENT_DATA,
)

caseloads = Table(
    "caseloads",
    metadata,
    Column("user", String, primary_key=True),
    Column("patient", String(64), primary_key=True, index=True),
    info=PATIENT_DATA,
)

care_teams = Table(
    "care_teams",
    metadata,
    Column("source", String(64), nullable=False, index=True, comment="The record that says so"),
    Column("patient", String(64), nullable=False, index=True),
    Column("team", String(64), nullable=False, index=True, comment="A hash of its name"),
    Column("begins", Date),
    Column("ends", Date),
    Column("id", Integer, primary_key=True),
    info=PATIENT_DATA,
)

emergencies = Table(
    "emergencies",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("patient", String(64), nullable=False, index=True),
    Column("user", String, nullable=False, index=True),
    Column("reason", Text, nullable=False),
    Column("began", Double, nullable=False),
    Column("ends", Double, nullable=False),
    info=PATIENT_DATA,
)

decisions = Table(
    "decisions",
    metadata,
    Column("id", String(32), primary_key=True),
    Column("patient", String(64), nullable=False, index=True, comment="It stays as it is in a merge"),
    Column("intervention", String(64), nullable=False),
    Column("choice", String(16), nullable=False),
    Column("reason", String(32), nullable=False),
    Column("decided_by", Text, nullable=False),
    Column("decided", Double, nullable=False, comment="Seconds since the epoch"),
    Column("outcome", String(16)),
    Column("outcome_date", Date),
    Column("started", Date, comment="The day on which a clinician said that it had started"),
    info=PATIENT_DATA,
)
