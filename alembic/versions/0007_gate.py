"""Note refused submissions and renamed models on audits; let an alias run out with its review"""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("audits", sa.Column("later_refusal", sa.Text()))
    op.add_column("audits", sa.Column("renamed_to", sa.Text()))
    op.create_index("audits_by_new_name", "audits", ["project", "renamed_to", "model_version"])
    op.add_column("registry_checks", sa.Column("alias_expires_at", sa.BigInteger()))
    for name, columns in {
        "name": ["project", "model", "version"],
        "creation": ["registry", "version_created_at"],
        "expiry": ["alias_expires_at"],
    }.items():
        op.create_index(f"registry_checks_by_{name}", "registry_checks", columns)
