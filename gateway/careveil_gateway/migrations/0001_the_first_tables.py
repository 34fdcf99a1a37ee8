"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "aliases",
        sa.Column("alias", sa.String(length=32), nullable=False),
        sa.Column("pseudonym", sa.String(length=32), nullable=False),
        sa.Column("shared", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("alias", name=op.f("pk_aliases")),
    )
    with op.batch_alter_table("aliases", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_aliases_pseudonym"), ["pseudonym"], unique=False)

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
        "claims",
        sa.Column(
            "name",
            sa.String(length=32),
            nullable=False,
            comment="A type and id, a type that the sender sends, or its other name",
        ),
        sa.Column("server", sa.String(length=32), nullable=False),
        sa.Column("sender", sa.String(length=32), nullable=False),
        sa.Column("place", sa.Integer(), nullable=False, comment="Origins with the same place mean the same resource"),
        sa.PrimaryKeyConstraint("name", "server", "sender", name=op.f("pk_claims")),
    )
    op.create_table(
        "device_days",
        sa.Column("key", sa.String(length=32), nullable=False),
        sa.Column("patient", sa.String(length=32), nullable=False),
        sa.Column("day", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("key", name=op.f("pk_device_days")),
    )
    with op.batch_alter_table("device_days", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_device_days_patient"), ["patient"], unique=False)

    op.create_table(
        "drugs",
        sa.Column("reference", sa.String(length=32), nullable=False),
        sa.Column("codes", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("reference", name=op.f("pk_drugs")),
    )
    op.create_table(
        "holders",
        sa.Column("name", sa.String(length=32), nullable=False),
        sa.Column("place", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("patient", sa.String(length=33), nullable=False),
        sa.Column("what", sa.String(length=32), nullable=False),
        sa.Column("day", sa.String(length=32), nullable=False),
        sa.Column("whole", sa.String(length=32), nullable=False),
        sa.PrimaryKeyConstraint("name", "place", name=op.f("pk_holders")),
        comment="Each is a Holder of intake/holders.py",
        sqlite_with_rowid=False,
    )
    with op.batch_alter_table("holders", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_holders_patient"), ["patient"], unique=False)

    op.create_table(
        "intake_totals",
        sa.Column("outcome", sa.String(length=16), nullable=False),
        sa.Column("records", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("outcome", name=op.f("pk_intake_totals")),
    )
    op.create_table(
        "numbering",
        sa.Column("id", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("system", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_numbering")),
        comment="One row: the identifier system from whose numbers the pseudonyms are made",
    )
    op.create_table(
        "people",
        sa.Column("pseudonym", sa.String(length=32), nullable=False),
        sa.Column("numbered", sa.Boolean(), nullable=False),
        sa.Column("surviving", sa.String(length=32), nullable=True),
        sa.Column("link", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint("pseudonym", name=op.f("pk_people")),
    )
    with op.batch_alter_table("people", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_people_surviving"), ["surviving"], unique=False)

    op.create_table(
        "rejects",
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("time", sa.Double(), nullable=False),
        sa.Column("sender", sa.String(), nullable=False),
        sa.Column("position", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("number", name=op.f("pk_rejects")),
        comment="Where each stood in its input and why it was refused, and nothing of its content",
    )
    op.create_table(
        "waiting",
        sa.Column("key", sa.String(length=32), nullable=False),
        sa.Column("alias", sa.String(length=32), nullable=False),
        sa.Column("change", sa.LargeBinary(), nullable=False),
        sa.Column("since", sa.Double(), nullable=True, comment="Empty for a consent or a merge, which waits for ever"),
        sa.PrimaryKeyConstraint("key", "alias", name=op.f("pk_waiting")),
    )
    with op.batch_alter_table("waiting", schema=None) as batch_op:
        batch_op.create_index(batch_op.f("ix_waiting_alias"), ["alias"], unique=False)
        batch_op.create_index(batch_op.f("ix_waiting_since"), ["since"], unique=False)

    op.create_table(
        "wishes",
        sa.Column("patient", sa.String(length=32), nullable=False),
        sa.Column("wish", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("patient", name=op.f("pk_wishes")),
        comment="The latest word on training, sealed. Erasure keeps it, or an old permission would count again",
    )
