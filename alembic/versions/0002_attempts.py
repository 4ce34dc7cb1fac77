"""Number the audits of each model, version and policy; give jobs a project and a size"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("audits", sa.Column("attempt", sa.Integer(), nullable=False, server_default="1"))
    op.execute(
        """
        UPDATE audits SET attempt = numbered.attempt
        FROM (
            SELECT serial, ROW_NUMBER() OVER (
                PARTITION BY project, model_name, model_version, policy ORDER BY serial
            ) AS attempt
            FROM audits
            WHERE model_name IS NOT NULL OR policy IS NOT NULL
        ) AS numbered
        WHERE audits.serial = numbered.serial AND numbered.attempt > 1
        """
    )
    op.create_index(
        "audits_by_attempt",
        "audits",
        ["project", "model_name", "model_version", "policy", "attempt"],
    )
    op.add_column("jobs", sa.Column("project", sa.Text(), nullable=False, server_default=""))
    op.add_column(
        "jobs", sa.Column("large", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    for kind, subjects in (("audit", "audits"), ("webhook", "deliveries")):
        op.execute(
            f"""
            UPDATE jobs SET project = {subjects}.project FROM {subjects}
            WHERE jobs.kind = '{kind}' AND jobs.subject = {subjects}.id
            """
        )
