"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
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
        "circuits",
        sa.Column("model", sa.String(length=63), nullable=False),
        sa.Column("version", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("batch", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("spec", sa.LargeBinary(), nullable=False),
        sa.Column("circuit", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("model", "version", "batch", name=op.f("pk_circuits")),
    )
    op.create_table(
        "cloud_keys",
        sa.Column("number", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("salt", sa.LargeBinary(), nullable=False),
        sa.Column("public_key", sa.LargeBinary(), nullable=False),
        sa.Column("signature", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("number", name=op.f("pk_cloud_keys")),
    )
    op.create_table(
        "invitations",
        sa.Column("site", sa.String(length=63), nullable=False),
        sa.Column("secret_sha256", sa.String(length=64), nullable=False),
        sa.Column("expires", sa.Double(), nullable=False),
        sa.Column("used_by", sa.String(length=39), nullable=True),
        sa.PrimaryKeyConstraint("site", name=op.f("pk_invitations")),
        sa.UniqueConstraint("secret_sha256", name=op.f("uq_invitations_secret_sha256")),
    )
    op.create_table(
        "jobs",
        sa.Column("id", sa.String(length=64), nullable=False),
        sa.Column("site", sa.String(length=63), nullable=True),
        sa.Column("kind", sa.String(length=32), nullable=False),
        sa.Column("arguments", sa.JSON(), nullable=False),
        sa.Column("state", sa.String(length=8), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("worker", sa.String(length=32), nullable=True),
        sa.Column("submitted", sa.Double(), nullable=False),
        sa.Column("changed", sa.Double(), nullable=False),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("error_status", sa.Integer(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_jobs")),
    )
    with op.batch_alter_table("jobs", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_jobs_site"), ["site"], unique=False)
        batch_op.create_index(batch_op.f("ix_jobs_state_submitted"), ["state", "submitted"], unique=False)

    op.create_table(
        "paid_replies",
        sa.Column("request", sa.String(length=64), nullable=False),
        sa.Column("made", sa.Double(), nullable=False),
        sa.Column("reply", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("request", name=op.f("pk_paid_replies")),
    )
    with op.batch_alter_table("paid_replies", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_paid_replies_made"), ["made"], unique=False)

    op.create_table(
        "runs",
        sa.Column("id", sa.String(length=32), nullable=False),
        sa.Column("name", sa.String(length=63), nullable=False, comment="The study's"),
        sa.Column(
            "open_name",
            sa.String(length=63),
            nullable=True,
            comment="The same until the run ends: a study has one open run",
        ),
        sa.Column("study", sa.Text(), nullable=False),
        sa.Column("options", sa.Text(), nullable=False),
        sa.Column("submitted_by", sa.String(), nullable=False),
        sa.Column("submitted", sa.Double(), nullable=False),
        sa.Column("base_version", sa.Integer(), nullable=True, comment="Of the model that the run starts from"),
        sa.Column("ended", sa.Double(), nullable=True),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("model_version", sa.Integer(), nullable=True),
        sa.Column("results", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_runs")),
        sa.UniqueConstraint("open_name", name=op.f("uq_runs_open_name")),
    )
    with op.batch_alter_table("runs", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_runs_name"), ["name"], unique=False)

    op.create_table(
        "sites",
        sa.Column("name", sa.String(length=63), nullable=False),
        sa.Column("signing_key", sa.LargeBinary(), nullable=False),
        sa.Column("exchange_key", sa.LargeBinary(), nullable=False),
        sa.Column("enrolled", sa.Double(), nullable=False),
        sa.Column("revoked", sa.Double(), nullable=True),
        sa.Column("seen", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_sites")),
    )
    op.create_table(
        "spent_requests",
        sa.Column("sha256", sa.String(length=64), nullable=False),
        sa.Column("signed", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("sha256", name=op.f("pk_spent_requests")),
    )
    with op.batch_alter_table("spent_requests", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_spent_requests_signed"), ["signed"], unique=False)

    op.create_table(
        "stores",
        sa.Column("site", sa.String(length=63), nullable=False),
        sa.Column("id", sa.String(length=32), nullable=False, comment="Also the id of its key"),
        sa.Column("edition", sa.BigInteger(), nullable=False),
        sa.Column(
            "manifest", sa.JSON(), nullable=False, comment="The ids of that edition's blocks. No other block is kept"
        ),
        sa.PrimaryKeyConstraint("site", "id", name=op.f("pk_stores")),
    )
    op.create_table(
        "topics",
        sa.Column("name", sa.String(length=80), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_topics")),
    )
    op.create_table(
        "job_payloads",
        sa.Column("job", sa.String(length=64), nullable=False),
        sa.Column("payload", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["job"], ["jobs.id"], name=op.f("fk_job_payloads_job"), ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("job", name=op.f("pk_job_payloads")),
    )
    op.create_table(
        "models",
        sa.Column("name", sa.String(length=63), nullable=False),
        sa.Column("latest", sa.Integer(), nullable=False),
        sa.Column("current", sa.Integer(), nullable=True),
        sa.Column("site", sa.String(length=63), nullable=True),
        sa.ForeignKeyConstraint(["site"], ["sites.name"], name=op.f("fk_models_site")),
        sa.PrimaryKeyConstraint("name", name=op.f("pk_models")),
    )
    op.create_table(
        "run_events",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("run", sa.String(length=32), nullable=False),
        sa.Column("time", sa.Double(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["run"], ["runs.id"], name=op.f("fk_run_events_run")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_run_events")),
    )
    with op.batch_alter_table("run_events", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_run_events_run"), ["run"], unique=False)

    op.create_table(
        "run_members",
        sa.Column("run", sa.String(length=32), nullable=False),
        sa.Column("site", sa.String(length=63), nullable=False),
        sa.Column("signing_key", sa.LargeBinary(), nullable=False),
        sa.Column("exchange_key", sa.LargeBinary(), nullable=False),
        sa.Column("standing", sa.String(length=12), nullable=False),
        sa.Column("charged", sa.Boolean(), nullable=False, comment="A site's ledger counter is the count of these"),
        sa.Column("misses", sa.Integer(), nullable=False, comment="Times dropped since it last answered"),
        sa.Column("asked", sa.Integer(), nullable=False),
        sa.Column("answered", sa.Integer(), nullable=False),
        sa.Column("answer", sa.LargeBinary(), nullable=True),
        sa.ForeignKeyConstraint(["run"], ["runs.id"], name=op.f("fk_run_members_run")),
        sa.ForeignKeyConstraint(["site"], ["sites.name"], name=op.f("fk_run_members_site")),
        sa.PrimaryKeyConstraint("run", "site", name=op.f("pk_run_members")),
    )
    with op.batch_alter_table("run_members", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_run_members_site"), ["site"], unique=False)

    op.create_table(
        "run_progress",
        sa.Column("run", sa.String(length=32), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False, comment="Every change is a compare-and-swap on it"),
        sa.Column("state", sa.String(length=12), nullable=False),
        sa.Column("step", sa.Integer(), nullable=False),
        sa.Column("stage", sa.String(length=40), nullable=False),
        sa.Column("round", sa.Integer(), nullable=False),
        sa.Column("deadline", sa.Double(), nullable=True),
        sa.Column("overdue", sa.Integer(), nullable=False, comment="How many deadlines this step has passed"),
        sa.Column("task", sa.LargeBinary(), nullable=True),
        sa.Column("coordinator", sa.LargeBinary(), nullable=True),
        sa.ForeignKeyConstraint(["run"], ["runs.id"], name=op.f("fk_run_progress_run")),
        sa.PrimaryKeyConstraint("run", name=op.f("pk_run_progress")),
    )
    with op.batch_alter_table("run_progress", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_run_progress_deadline"), ["deadline"], unique=False)

    op.create_table(
        "store_blocks",
        sa.Column("site", sa.String(length=63), nullable=False),
        sa.Column("store", sa.String(length=32), nullable=False),
        sa.Column("id", sa.String(length=32), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["site", "store"], ["stores.site", "stores.id"], name=op.f("fk_store_blocks_site_store"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("site", "store", "id", name=op.f("pk_store_blocks")),
    )
    op.create_table(
        "store_keys",
        sa.Column("site", sa.String(length=63), nullable=False),
        sa.Column("store", sa.String(length=32), nullable=False),
        sa.Column("shape", sa.LargeBinary(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["site", "store"], ["stores.site", "stores.id"], name=op.f("fk_store_keys_site_store"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("site", "store", name=op.f("pk_store_keys")),
    )
    op.create_table(
        "model_versions",
        sa.Column("name", sa.String(length=63), nullable=False),
        sa.Column("version", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("serving", sa.String(length=8), nullable=False),
        sa.Column("sha256", sa.String(length=64), nullable=False),
        sa.Column("provenance", sa.Text(), nullable=False),
        sa.Column("created", sa.Double(), nullable=False),
        sa.Column("replaced", sa.Integer(), nullable=True),
        sa.Column("release", sa.LargeBinary(), nullable=False),
        sa.Column("offered", sa.LargeBinary(), nullable=False),
        sa.Column("withheld", sa.LargeBinary(), nullable=True),
        sa.Column("surrogates", sa.LargeBinary(), nullable=True),
        sa.ForeignKeyConstraint(["name"], ["models.name"], name=op.f("fk_model_versions_name")),
        sa.PrimaryKeyConstraint("name", "version", name=op.f("pk_model_versions")),
    )
    op.create_table(
        "quotas",
        sa.Column("model", sa.String(length=63), nullable=False),
        sa.Column("patients", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["model"], ["models.name"], name=op.f("fk_quotas_model")),
        sa.PrimaryKeyConstraint("model", name=op.f("pk_quotas")),
    )
    op.create_table(
        "key_sets",
        sa.Column("site", sa.String(length=63), nullable=False),
        sa.Column("id", sa.String(length=64), nullable=False),
        sa.Column("model", sa.String(length=63), nullable=True),
        sa.Column("version", sa.Integer(), nullable=True),
        sa.Column("batch", sa.Integer(), nullable=True),
        sa.Column("uploaded", sa.Double(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("upload", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(
            ["model", "version"],
            ["model_versions.name", "model_versions.version"],
            name=op.f("fk_key_sets_model_version"),
        ),
        sa.PrimaryKeyConstraint("site", "id", name=op.f("pk_key_sets")),
    )
    op.create_table(
        "quota_use",
        sa.Column("model", sa.String(length=63), nullable=False),
        sa.Column("site", sa.String(length=63), nullable=False),
        sa.Column("used", sa.BigInteger(), nullable=False),
        sa.Column("patients", sa.BigInteger(), nullable=True),
        sa.ForeignKeyConstraint(["model"], ["quotas.model"], name=op.f("fk_quota_use_model")),
        sa.PrimaryKeyConstraint("model", "site", name=op.f("pk_quota_use")),
    )
