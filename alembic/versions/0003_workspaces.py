"""Keep the MLflow workspace of each check"""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column(
        "registry_checks",
        sa.Column("workspace", sa.Text(), nullable=False, server_default="default"),
    )
