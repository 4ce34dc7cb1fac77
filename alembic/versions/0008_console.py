"""Add people, sessions, public signing keys, models' digests, and what the inbox filters by"""

import json
from datetime import datetime

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.add_column("audits", sa.Column("action", sa.Text()))
    op.add_column("audits", sa.Column("model_digest", sa.Text()))
    op.add_column("reviews", sa.Column("decision", sa.Text()))
    op.add_column("reviews", sa.Column("submitted_by", sa.Text()))
    op.add_column("reviews", sa.Column("expires_at", sa.BigInteger()))
    _fill()
    op.create_index("audits_by_digest", "audits", ["project", "model_digest"])
    op.create_index("audits_by_action", "audits", ["project", "action", "created_at", "serial"])
    op.create_index("ix_reviews_expires_at", "reviews", ["expires_at"])
    op.create_table(
        "people",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("identity", sa.Text(), nullable=False, unique=True),
        sa.Column("name", sa.Text()),
    )
    op.create_table(
        "sessions",
        sa.Column("hash", sa.Text(), primary_key=True),
        sa.Column("caller", sa.Text(), nullable=False),
        sa.Column("groups", sa.Text(), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.BigInteger(), nullable=False),
    )
    op.create_table(
        "signing_keys",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("public_key", sa.Text(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
    )


def _fill() -> None:
    run, last = op.get_bind().execute, 0
    page = "SELECT serial, headline FROM audits WHERE serial > :last ORDER BY serial LIMIT 1000"
    while rows := run(sa.text(page), {"last": last}).all():
        found = [
            {"serial": at, "action": json.loads(text or "{}").get("action")} for at, text in rows
        ]
        run(sa.text("UPDATE audits SET action = :action WHERE serial = :serial"), found)
        last = rows[-1].serial
    copy = (
        "UPDATE reviews SET decision = :decision, submitted_by = :by, expires_at = :end WHERE id "
        "= :id"
    )
    for (text,) in run(sa.text("SELECT document FROM reviews")).all():
        review = json.loads(text)
        end = review["expires_at"] and round(
            datetime.fromisoformat(review["expires_at"]).timestamp() * 1000
        )
        run(
            sa.text(copy),
            {
                "id": review["id"],
                "decision": review["decision"],
                "by": review["submitted_by"],
                "end": end,
            },
        )
