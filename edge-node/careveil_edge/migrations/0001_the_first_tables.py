"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "approvals",
        sa.Column("digest", sa.String(length=64), nullable=False),
        sa.Column("approved", sa.Boolean(), nullable=False),
        sa.Column("fingerprints", sa.Text(), nullable=False, comment="JSON: those of the other sites, by name"),
        sa.Column("admin", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("digest", name=op.f("pk_approvals")),
    )
    op.create_table(
        "assessments",
        sa.Column("patient", sa.String(length=64), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False, comment="Of the patient's data that it was made from"),
        sa.Column("basis", sa.String(length=64), nullable=False, comment="Names the day, the models and the rules"),
        sa.Column("concern", sa.String(length=16), nullable=False),
        sa.Column("overdue", sa.Boolean(), nullable=False),
        sa.Column("priority", sa.Double(), nullable=False),
        sa.Column(
            "answers", sa.String(length=16), nullable=False, comment="A digest of the latest answers, for the worklist"
        ),
        sa.Column("standing", sa.Text(), nullable=False, comment="A Standing as JSON"),
        sa.Column("forecasts", sa.Text(), nullable=False, comment="A list of Forecasts as JSON"),
        sa.PrimaryKeyConstraint("patient", name=op.f("pk_assessments")),
        info={"patient_data": True},
    )
    with op.batch_alter_table("assessments", schema=None) as batch_op:
        batch_op.create_index(
            batch_op.f("ix_assessments_concern_overdue_patient_answers"),
            ["concern", "overdue", "patient", "answers"],
            unique=False,
        )
        batch_op.create_index(
            batch_op.f("ix_assessments_priority_patient_concern_overdue_answers"),
            ["priority", "patient", "concern", "overdue", "answers"],
            unique=False,
        )

    op.create_table(
        "audit_entries",
        sa.Column("number", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("entry", sa.Text(), nullable=False),
        sa.Column("seal", sa.String(length=64), nullable=False),
        sa.PrimaryKeyConstraint("number", name=op.f("pk_audit_entries")),
    )
    op.create_table(
        "audit_head",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("last", sa.String(length=64), nullable=False),
        sa.Column("seal", sa.String(length=64), nullable=False),
        sa.Column("published", sa.BigInteger(), server_default="0", nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_audit_head")),
    )
    op.create_table(
        "caseloads",
        sa.Column("user", sa.String(), nullable=False),
        sa.Column("patient", sa.String(length=64), nullable=False),
        sa.PrimaryKeyConstraint("user", "patient", name=op.f("pk_caseloads")),
        info={"patient_data": True},
    )
    with op.batch_alter_table("caseloads", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_caseloads_patient"), ["patient"], unique=False)

    op.create_table(
        "decisions",
        sa.Column("id", sa.String(length=32), nullable=False),
        sa.Column("patient", sa.String(length=64), nullable=False, comment="It stays as it is in a merge"),
        sa.Column("intervention", sa.String(length=64), nullable=False),
        sa.Column("choice", sa.String(length=16), nullable=False),
        sa.Column("reason", sa.String(length=32), nullable=False),
        sa.Column("decided_by", sa.Text(), nullable=False),
        sa.Column("decided", sa.Double(), nullable=False, comment="Seconds since the epoch"),
        sa.Column("outcome", sa.String(length=16), nullable=True),
        sa.Column("outcome_date", sa.Date(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_decisions")),
        info={"patient_data": True},
    )
    with op.batch_alter_table("decisions", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_decisions_patient"), ["patient"], unique=False)

    op.create_table(
        "fits",
        sa.Column("question", sa.String(length=64), nullable=False, comment="Names a cohort, features and targets"),
        sa.Column("given", sa.Text(), nullable=False, comment="Names the cloud's models that it was fitted beside"),
        sa.Column("revisions", sa.BigInteger(), nullable=False, comment="How much data the site had"),
        sa.Column("started", sa.Double(), nullable=False, comment="Seconds since the epoch"),
        sa.Column("incomplete", sa.Boolean(), nullable=False, comment="A hosted model could not be reached"),
        sa.Column("holds_rows", sa.Boolean(), nullable=False, comment="If so, any erasure deletes it"),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("question", name=op.f("pk_fits")),
    )
    op.create_table(
        "follow_ups",
        sa.Column("patient", sa.String(length=64), nullable=False),
        sa.Column(
            "answers", sa.String(length=16), nullable=False, comment="It stands while the assessment has this digest"
        ),
        sa.Column("progress", sa.String(length=12), nullable=False, comment="contacted or snoozed"),
        sa.Column("user", sa.String(), nullable=False),
        sa.Column("time", sa.Double(), nullable=False),
        sa.Column("until", sa.Date(), nullable=True),
        sa.PrimaryKeyConstraint("patient", name=op.f("pk_follow_ups")),
        info={"patient_data": True},
    )
    op.create_table(
        "gene_lists",
        sa.Column("sha256", sa.String(length=64), nullable=False),
        sa.Column("genes", sa.Text(), nullable=False, comment="An assay's, as a JSON list"),
        sa.PrimaryKeyConstraint("sha256", name=op.f("pk_gene_lists")),
    )
    op.create_table(
        "hosted_answers",
        sa.Column("patient", sa.String(length=64), nullable=False),
        sa.Column("model", sa.String(length=80), nullable=False),
        sa.Column("inputs", sa.String(length=32), nullable=False, comment="A hash of the row that was asked about"),
        sa.Column("answers", sa.Text(), nullable=False, comment="A JSON list of numbers"),
        sa.PrimaryKeyConstraint("patient", "model", "inputs", name=op.f("pk_hosted_answers")),
        info={"patient_data": True},
    )
    op.create_table(
        "hosted_spending",
        sa.Column("name", sa.String(length=63), nullable=False),
        sa.Column("spent", sa.BigInteger(), nullable=False, comment="Of the quota, by the site itself"),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_hosted_spending")),
    )
    op.create_table(
        "hosted_wishes",
        sa.Column(
            "patient", sa.String(length=64), nullable=False, comment="Looked at, and not yet put to the hosted models"
        ),
        sa.PrimaryKeyConstraint("patient", name=op.f("pk_hosted_wishes")),
        info={"patient_data": True},
    )
    op.create_table(
        "imported_tables",
        sa.Column("study", sa.String(length=64), nullable=False),
        sa.Column("columns", sa.Text(), nullable=False, comment="A JSON list of names"),
        sa.PrimaryKeyConstraint("study", name=op.f("pk_imported_tables")),
    )
    op.create_table(
        "jobs",
        sa.Column("kind", sa.String(length=32), nullable=False),
        sa.Column("subject", sa.String(length=64), nullable=False),
        sa.Column("priority", sa.Integer(), nullable=False, comment="The lowest goes first"),
        sa.Column("due", sa.Double(), nullable=False, comment="Seconds since the epoch"),
        sa.Column("ticket", sa.BigInteger(), nullable=False, comment="Changes with each request"),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("kind", "subject", name=op.f("pk_jobs")),
    )
    with op.batch_alter_table("jobs", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_jobs_priority_due"), ["priority", "due"], unique=False)

    op.create_table(
        "ledger_charges",
        sa.Column("number", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("run", sa.String(length=32), nullable=False),
        sa.Column("study", sa.String(length=63), nullable=False),
        sa.Column("time", sa.Double(), nullable=False),
        sa.Column("epsilon", sa.Double(), nullable=True, comment="Null without differential privacy"),
        sa.Column("delta", sa.Double(), nullable=False),
        sa.Column(
            "cost",
            sa.LargeBinary(),
            nullable=False,
            comment="Little-endian doubles, at careveil.privacy.accounting.ORDERS",
        ),
        sa.Column(
            "patients",
            sa.Integer(),
            nullable=True,
            comment="Null if every patient pays, since a restore lost the cohort",
        ),
        sa.Column("left_out", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("number", name=op.f("pk_ledger_charges")),
        sa.UniqueConstraint("run", name=op.f("uq_ledger_charges_run")),
    )
    op.create_table(
        "ledger_counter",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("charges", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_ledger_counter")),
    )
    op.create_table(
        "ledger_histories",
        sa.Column("patient", sa.String(length=64), nullable=False),
        sa.Column(
            "charges",
            sa.Text(),
            nullable=False,
            comment="Their numbers, each followed by a space; merges can repeat one",
        ),
        sa.PrimaryKeyConstraint("patient", name=op.f("pk_ledger_histories")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "membership",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("url", sa.String(), nullable=False),
        sa.Column("site", sa.String(length=63), nullable=False),
        sa.Column("cloud_id", sa.LargeBinary(), nullable=False),
        sa.Column("cloud_key", sa.LargeBinary(), nullable=False),
        sa.Column("tls_authority", sa.LargeBinary(), nullable=False),
        sa.Column("heard", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_membership")),
    )
    op.create_table(
        "models",
        sa.Column("name", sa.String(length=63), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("serving", sa.String(length=8), nullable=False),
        sa.Column("sha256", sa.String(length=64), nullable=False),
        sa.Column("provenance", sa.Text(), nullable=False),
        sa.Column("received", sa.Double(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.Column("surrogates", sa.Text(), nullable=True, comment="As JSON, once the cloud has fitted them"),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_models")),
    )
    op.create_table(
        "offers",
        sa.Column("run", sa.String(length=32), nullable=False),
        sa.Column("study", sa.String(length=63), nullable=False),
        sa.Column("received", sa.Double(), nullable=False),
        sa.Column("state", sa.String(length=12), nullable=False, comment="The run's, as the cloud last told it"),
        sa.Column("decision", sa.String(length=12), nullable=False, comment="waiting, accepted or declined"),
        sa.Column("decided_by", sa.String(), nullable=True),
        sa.Column("reason", sa.Text(), nullable=False, comment="For the admin: why it waits, was declined or failed"),
        sa.Column(
            "offer", sa.LargeBinary(), nullable=False, comment="The Offer as first seen, which is what gets approved"
        ),
        sa.PrimaryKeyConstraint("run", name=op.f("pk_offers")),
    )
    with op.batch_alter_table("offers", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_offers_study"), ["study"], unique=False)

    op.create_table(
        "padded_stores",
        sa.Column("id", sa.String(length=32), nullable=False),
        sa.Column("run", sa.String(length=32), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_padded_stores")),
    )
    op.create_table(
        "patients",
        sa.Column("patient", sa.String(length=64), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False, comment="Grows with each change to the patient's data"),
        sa.Column(
            "present", sa.Boolean(), nullable=False, comment="Facts have come under this pseudonym, and are not erased"
        ),
        sa.Column(
            "merged_into", sa.String(length=64), nullable=True, comment="Always a pseudonym that is not itself merged"
        ),
        sa.Column("training", sa.Boolean(), nullable=False),
        sa.Column("consent_version", sa.Text(), nullable=False),
        sa.Column(
            "withdrawn_at",
            sa.Double(),
            nullable=True,
            comment="The last opt-out, erasure or merge, in seconds since the epoch",
        ),
        sa.PrimaryKeyConstraint("patient", name=op.f("pk_patients")),
    )
    with op.batch_alter_table("patients", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_patients_merged_into"), ["merged_into"], unique=False)
        batch_op.create_index(batch_op.f("ix_patients_withdrawn_at"), ["withdrawn_at"], unique=False)

    op.create_table(
        "peers",
        sa.Column("site", sa.String(length=63), nullable=False),
        sa.Column("fingerprint", sa.String(length=39), nullable=False),
        sa.PrimaryKeyConstraint("site", name=op.f("pk_peers")),
    )
    op.create_table(
        "policy",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("content", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_policy")),
    )
    op.create_table(
        "records",
        sa.Column(
            "patient", sa.String(length=64), nullable=False, comment="Empty for the retraction of an unknown record"
        ),
        sa.Column("source", sa.String(length=64), nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("facts", sa.Text(), nullable=False, comment="As records/lines.py writes them; empty if retracted"),
        sa.PrimaryKeyConstraint("patient", "source", name=op.f("pk_records")),
        sa.UniqueConstraint("source", name=op.f("uq_records_source")),
        info={"patient_data": True},
        sqlite_with_rowid=False,
    )
    op.create_table(
        "sent",
        sa.Column("route", sa.String(), nullable=False),
        sa.Column("sha256", sa.String(length=64), nullable=False),
        sa.Column("kind", sa.String(length=12), nullable=False),
        sa.Column("study", sa.String(length=63), nullable=True),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("epsilon", sa.Double(), nullable=False),
        sa.Column("first", sa.Double(), nullable=False),
        sa.Column("last", sa.Double(), nullable=False),
        sa.Column("times", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("route", "sha256", name=op.f("pk_sent")),
    )
    with op.batch_alter_table("sent", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_sent_first"), ["first"], unique=False)

    op.create_table(
        "store_uploads",
        sa.Column("name", sa.String(length=63), nullable=False, comment="The study's, which may have no store yet"),
        sa.Column("state", sa.String(length=8), nullable=False, comment="running, finished or failed"),
        sa.Column("started", sa.Double(), nullable=False),
        sa.Column("started_by", sa.Text(), nullable=False),
        sa.Column("touched", sa.Double(), nullable=False, comment="When a process last worked on it"),
        sa.Column("study", sa.Text(), nullable=True, comment="JSON, until the store has its rows"),
        sa.Column("learner", sa.String(length=8), nullable=True),
        sa.Column("replace", sa.Boolean(), nullable=False),
        sa.Column("notes", sa.JSON(), nullable=False, comment="What was wrong with the data, or why it failed"),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_store_uploads")),
    )
    op.create_table(
        "stores",
        sa.Column("id", sa.String(length=32), nullable=False),
        sa.Column("name", sa.String(length=63), nullable=False, comment="The study's"),
        sa.Column("edition", sa.BigInteger(), nullable=False, comment="Grows with each change to the rows"),
        sa.Column("study", sa.Text(), nullable=False, comment="JSON"),
        sa.Column("statistics", sa.LargeBinary(), nullable=False, comment="By which the rows are filled and scaled"),
        sa.Column("owner", sa.LargeBinary(), nullable=False, comment="Secret: the key of the ciphertexts"),
        sa.Column(
            "summary", sa.LargeBinary(), nullable=True, comment="Of this edition's rows, from when they are uploaded"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_stores")),
        sa.UniqueConstraint("name", name=op.f("uq_stores_name")),
    )
    op.create_table(
        "genomes",
        sa.Column(
            "patient",
            sa.String(length=64),
            nullable=False,
            comment="Of pseudonyms that were merged, the latest genome counts",
        ),
        sa.Column("received", sa.Double(), nullable=False),
        sa.Column("gene_list", sa.String(length=64), nullable=False),
        sa.Column("calls", sa.LargeBinary(), nullable=False, comment="A careveil.genomes.packing.Packed"),
        sa.Column("tumour_type", sa.Text(), nullable=True, comment="The latest answer for this genome, as JSON"),
        sa.ForeignKeyConstraint(["gene_list"], ["gene_lists.sha256"], name=op.f("fk_genomes_gene_list")),
        sa.PrimaryKeyConstraint("patient", name=op.f("pk_genomes")),
        info={"patient_data": True},
    )
    op.create_table(
        "run_cohorts",
        sa.Column("run", sa.String(length=32), nullable=False),
        sa.Column("frozen", sa.Double(), nullable=False),
        sa.Column("patients", sa.Text(), nullable=False, comment="A JSON list of pseudonyms"),
        sa.ForeignKeyConstraint(["run"], ["offers.run"], name=op.f("fk_run_cohorts_run")),
        sa.PrimaryKeyConstraint("run", name=op.f("pk_run_cohorts")),
    )
    op.create_table(
        "run_findings",
        sa.Column("run", sa.String(length=32), nullable=False),
        sa.Column("warnings", sa.Text(), nullable=False, comment="JSON"),
        sa.Column(
            "figures",
            sa.Text(),
            nullable=True,
            comment="JSON: the model's exact figures on this site's held-out patients",
        ),
        sa.ForeignKeyConstraint(["run"], ["offers.run"], name=op.f("fk_run_findings_run")),
        sa.PrimaryKeyConstraint("run", name=op.f("pk_run_findings")),
    )
    op.create_table(
        "run_positions",
        sa.Column("run", sa.String(length=32), nullable=False),
        sa.Column("step", sa.Integer(), nullable=False, comment="The last that was answered"),
        sa.Column("used", sa.Integer(), nullable=False, comment="How many of the planned rounds"),
        sa.Column("roster", sa.Text(), nullable=False, comment="Of the last answer, separated by spaces"),
        sa.Column(
            "state",
            sa.LargeBinary(),
            nullable=True,
            comment="Secret: careveil.aggregation's, with the bytes of the last answer",
        ),
        sa.ForeignKeyConstraint(["run"], ["offers.run"], name=op.f("fk_run_positions_run")),
        sa.PrimaryKeyConstraint("run", name=op.f("pk_run_positions")),
    )
    op.create_table(
        "store_trainings",
        sa.Column("store", sa.String(length=32), nullable=False),
        sa.Column("state", sa.String(length=8), nullable=False, comment="running, finished or failed"),
        sa.Column("started", sa.Double(), nullable=False),
        sa.Column("started_by", sa.Text(), nullable=False),
        sa.Column("edition", sa.BigInteger(), nullable=False, comment="The one that the progress was made on"),
        sa.Column("steps", sa.Integer(), nullable=False),
        sa.Column("touched", sa.Double(), nullable=False, comment="When a process last worked on it"),
        sa.Column("model", sa.Text(), nullable=True, comment="Its id, once there is one"),
        sa.Column("notes", sa.JSON(), nullable=False, comment="How it had to adapt, or why there is no model"),
        sa.Column("progress", sa.LargeBinary(), nullable=True),
        sa.ForeignKeyConstraint(["store"], ["stores.id"], name=op.f("fk_store_trainings_store"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("store", name=op.f("pk_store_trainings")),
    )
    op.create_table(
        "stored_rows",
        sa.Column("store", sa.String(length=32), nullable=False),
        sa.Column("position", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("patient", sa.String(length=64), nullable=False),
        sa.Column(
            "numbers", sa.LargeBinary(), nullable=False, comment="Little-endian doubles, laid out by the store's shape"
        ),
        sa.ForeignKeyConstraint(["store"], ["stores.id"], name=op.f("fk_stored_rows_store"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("store", "position", name=op.f("pk_stored_rows")),
        info={"patient_data": True},
    )
    with op.batch_alter_table("stored_rows", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_stored_rows_patient"), ["patient"], unique=False)

    op.create_table(
        "table_rows",
        sa.Column("study", sa.String(length=64), nullable=False),
        sa.Column("position", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("patient", sa.String(length=64), nullable=False),
        sa.Column(
            "cells", sa.Text(), nullable=False, comment="A JSON list of text, in the order of the table's columns"
        ),
        sa.ForeignKeyConstraint(["study"], ["imported_tables.study"], name=op.f("fk_table_rows_study")),
        sa.PrimaryKeyConstraint("study", "position", name=op.f("pk_table_rows")),
        info={"patient_data": True},
    )
    with op.batch_alter_table("table_rows", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_table_rows_patient"), ["patient"], unique=False)
