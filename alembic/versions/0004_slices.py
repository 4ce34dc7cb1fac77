"""Keep the slices that an audit's result has no room for"""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "slice_pages",
        sa.Column("audit_id", sa.Text(), sa.ForeignKey("audits.id"), primary_key=True),
        sa.Column("finding", sa.Text(), primary_key=True),
        sa.Column("last_position", sa.Integer(), primary_key=True),
        sa.Column("lines", sa.LargeBinary(), nullable=False),
    )
