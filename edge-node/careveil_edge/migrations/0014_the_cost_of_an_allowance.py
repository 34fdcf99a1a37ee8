"""An approval keeps what its allowance can cost."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.add_column("approvals", sa.Column("cost", sa.LargeBinary(), nullable=True))
