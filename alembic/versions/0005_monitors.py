"""Add monitors; let the chain and the webhooks speak of other records than audits"""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    _create_monitors()
    op.drop_index("ix_chain_audit_id", "chain")
    op.alter_column("chain", "audit_id", new_column_name="subject_id")
    op.add_column("chain", sa.Column("kind", sa.Text(), nullable=False, server_default="audit"))
    op.create_index("chain_by_subject", "chain", ["subject_id", "position"])

    # SQLite changes a column by dropping its table, which deletes the attempts that refer to it.
    rebuilds = op.get_bind().dialect.name == "sqlite"
    if rebuilds:
        op.execute("CREATE TABLE attempts_kept AS SELECT * FROM delivery_attempts")
    with op.batch_alter_table("deliveries") as deliveries:
        deliveries.alter_column("audit_id", nullable=True)
        deliveries.add_column(sa.Column("monitor", sa.Text()))
    op.create_index("deliveries_by_monitor", "deliveries", ["project", "monitor", "serial"])
    if rebuilds:
        op.execute("INSERT OR IGNORE INTO delivery_attempts SELECT * FROM attempts_kept")
        op.drop_table("attempts_kept")


def _create_monitors() -> None:
    op.create_table(
        "monitors",
        sa.Column("serial", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("id", sa.Text(), nullable=False, unique=True),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("updated_at", sa.BigInteger(), nullable=False),
        sa.Column("closed_at", sa.BigInteger()),
        sa.Column("erased_at", sa.BigInteger()),
        sa.Column("model_name", sa.Text()),
        sa.Column("model_version", sa.Text()),
        sa.Column("policy", sa.Text()),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("submitted_by", sa.Text()),
        sa.Column("spec", sa.Text(), nullable=False),
        sa.Column("horizon", sa.Integer(), nullable=False),
        sa.Column("steps", sa.Integer(), nullable=False),
        sa.Column("batches", sa.Integer(), nullable=False),
        sa.Column("record_hash", sa.Text()),
        sa.Column("verdict", sa.Text()),
        sa.Column("standing", sa.Text()),
        sa.Column("state", sa.LargeBinary()),
        sa.UniqueConstraint("project", "name", name="monitors_one_per_name"),
    )
    op.create_index("monitors_by_project", "monitors", ["project", "serial"])
    op.create_index(
        "monitors_by_attempt",
        "monitors",
        ["project", "model_name", "model_version", "policy", "attempt"],
    )
    op.create_table(
        "monitor_batches",
        sa.Column("monitor_id", sa.Text(), sa.ForeignKey("monitors.id"), primary_key=True),
        sa.Column("step", sa.Integer(), primary_key=True),
        sa.Column("number", sa.Integer()),
        sa.Column("batch", sa.Text(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("submitted_by", sa.Text()),
        sa.Column("record_hash", sa.Text(), nullable=False),
        sa.Column("outcome", sa.Text()),
        sa.Column("point", sa.LargeBinary()),
        sa.Column("tally", sa.LargeBinary(), nullable=False),
        sa.UniqueConstraint("monitor_id", "number", name="monitor_batches_one_per_number"),
        sa.UniqueConstraint("monitor_id", "fingerprint", name="monitor_batches_one_per_content"),
    )
    counted = sa.text("number IS NOT NULL")
    op.create_index(
        "monitor_batches_one_per_id",
        "monitor_batches",
        ["monitor_id", "batch"],
        unique=True,
        sqlite_where=counted,
        postgresql_where=counted,
    )
