"""Add reviews and share links; let keys have a name and an expiry; index audits' metadata"""

import hashlib

import orjson
import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "reviews",
        sa.Column("audit_id", sa.Text(), sa.ForeignKey("audits.id"), primary_key=True),
        sa.Column("number", sa.Integer(), primary_key=True),
        sa.Column("id", sa.Text(), nullable=False, unique=True),
        sa.Column("document", sa.Text(), nullable=False),
    )
    op.create_table(
        "share_links",
        sa.Column("serial", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("id", sa.Text(), nullable=False, unique=True),
        sa.Column("audit_id", sa.Text(), sa.ForeignKey("audits.id"), nullable=False, index=True),
        sa.Column("hash", sa.Text(), nullable=False, unique=True),
        sa.Column("min_group_size", sa.BigInteger(), nullable=False),
        sa.Column("created_at", sa.BigInteger(), nullable=False),
        sa.Column("created_by", sa.Text()),
        sa.Column("expires_at", sa.BigInteger(), nullable=False),
        sa.Column("revoked_at", sa.BigInteger()),
    )
    op.add_column("api_keys", sa.Column("name", sa.Text()))
    op.add_column("api_keys", sa.Column("created_by", sa.Text()))
    op.add_column("api_keys", sa.Column("expires_at", sa.BigInteger()))
    _index_metadata()


def _index_metadata() -> None:
    pairs = op.create_table(
        "metadata_pairs",
        sa.Column("audit_id", sa.Text(), sa.ForeignKey("audits.id"), primary_key=True),
        sa.Column("digest", sa.Text(), primary_key=True, index=True),
    )
    page = sa.text(
        "SELECT serial, id, spec FROM audits WHERE serial > :last AND spec LIKE :with_metadata "
        "ORDER BY serial LIMIT 200"
    ).bindparams(with_metadata='%"metadata":{"%')
    last = 0
    while audits := op.get_bind().execute(page, {"last": last}).all():
        rows = [
            {"audit_id": audit.id, "digest": hashlib.sha256(orjson.dumps(pair)).hexdigest()}
            for audit in audits
            for pair in orjson.loads(audit.spec)["metadata"].items()
        ]
        op.bulk_insert(pairs, rows)
        last = audits[-1].serial
