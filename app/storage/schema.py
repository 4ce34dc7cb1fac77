"""The tables, as the migrations make them. Times are milliseconds since 1970, in UTC.

JSON is kept as text, because the record hashes cover its exact bytes.
"""

from contextlib import suppress
from typing import Any

import orjson
import sqlalchemy as sa

Row = sa.Row[*tuple[Any, ...]]


class UserText(sa.TypeDecorator[str]):
    """Text kept as a JSON string, since PostgreSQL cannot hold a NUL."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return None if value is None else orjson.dumps(value).decode()

    def process_result_value(self, value: str | None, dialect: sa.Dialect) -> str | None:
        if value is None:
            return None
        with suppress(orjson.JSONDecodeError):
            text = str(orjson.loads(value))
            if self.process_bind_param(text, dialect) == value:
                return text
        # This code never writes such a value. Filters compare the stored form, so even another
        # spelling of the same text is an edit, and the prefix makes `verify` report it.
        return f"(edited) {value}"


# SQLite numbers rows by itself only in an INTEGER column.
Serial = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
metadata = sa.MetaData()


def _audit_id(**options: Any) -> sa.Column[str]:
    return sa.Column("audit_id", sa.Text, sa.ForeignKey("audits.id"), nullable=False, **options)


audits = sa.Table(
    "audits",
    metadata,
    sa.Column("serial", Serial, primary_key=True),
    sa.Column("id", sa.Text, nullable=False, unique=True),
    sa.Column("project", sa.Text, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("created_at", sa.BigInteger, nullable=False),
    sa.Column("finished_at", sa.BigInteger),
    sa.Column("erased_at", sa.BigInteger),
    sa.Column("model_name", UserText),
    sa.Column("model_version", UserText),
    sa.Column("policy", UserText),
    sa.Column("verdict", sa.Text),
    sa.Column("submitted_by", sa.Text),
    sa.Column("service_version", sa.Text, nullable=False),
    sa.Column("record_hash", sa.Text),
    sa.Column("spec", sa.Text, nullable=False),
    sa.Column("input", sa.Text, nullable=False),
    sa.Column("error", sa.Text),
    sa.Column("headline", sa.Text),
    sa.Column("attempt", sa.Integer, nullable=False, server_default="1"),
    sa.Column("later_refusal", sa.Text),  # the code of a refused submission that followed it
    sa.Column("renamed_to", UserText),  # its model's name now, if a registry has renamed it
    sa.Column("action", sa.Text),
    sa.Column("model_digest", sa.Text),
    sa.Index("audits_by_digest", "project", "model_digest"),
    sa.Index("audits_by_new_name", "project", "renamed_to", "model_version"),
    sa.Index("audits_by_attempt", "project", "model_name", "model_version", "policy", "attempt"),
    sa.Index("audits_by_time", "project", "created_at", "serial"),
    *(
        sa.Index(f"audits_by_{name}", "project", name, "created_at", "serial")
        for name in ("model_name", "model_version", "policy", "status", "verdict", "action")
    ),
)

tallies = sa.Table(
    "tallies",
    metadata,
    _audit_id(primary_key=True),
    sa.Column("file", sa.LargeBinary, nullable=False),
)

results = sa.Table(
    "results",
    metadata,
    _audit_id(primary_key=True),
    sa.Column("result", sa.Text, nullable=False),
)

group_pages, slice_pages = (
    sa.Table(
        name,
        metadata,
        _audit_id(primary_key=True),
        sa.Column("finding", sa.Text, primary_key=True),
        sa.Column("last_position", sa.Integer, primary_key=True),
        sa.Column("lines", sa.LargeBinary, nullable=False),
    )
    for name in ("group_pages", "slice_pages")
)

# A digest of each pair in a spec's `metadata`, since the text itself may be too long to index.
metadata_pairs = sa.Table(
    "metadata_pairs",
    metadata,
    _audit_id(primary_key=True),
    sa.Column("digest", sa.Text, primary_key=True, index=True),
)

reviews = sa.Table(
    "reviews",
    metadata,
    _audit_id(primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("id", sa.Text, nullable=False, unique=True),
    sa.Column("document", sa.Text, nullable=False),  # the review as it is served
    # Copies by which lists are filtered. The gate reads the document alone.
    sa.Column("decision", sa.Text),
    sa.Column("submitted_by", sa.Text),
    sa.Column("expires_at", sa.BigInteger, index=True),
)

share_links = sa.Table(
    "share_links",
    metadata,
    sa.Column("serial", Serial, primary_key=True),
    sa.Column("id", sa.Text, nullable=False, unique=True),
    _audit_id(index=True),
    sa.Column("hash", sa.Text, nullable=False, unique=True),
    sa.Column("min_group_size", sa.BigInteger, nullable=False),
    sa.Column("created_at", sa.BigInteger, nullable=False),
    sa.Column("created_by", sa.Text),
    sa.Column("expires_at", sa.BigInteger, nullable=False),
    sa.Column("revoked_at", sa.BigInteger),
)

monitors = sa.Table(
    "monitors",
    metadata,
    sa.Column("serial", Serial, primary_key=True),
    sa.Column("id", sa.Text, nullable=False, unique=True),
    sa.Column("project", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("created_at", sa.BigInteger, nullable=False),
    sa.Column("updated_at", sa.BigInteger, nullable=False),
    sa.Column("closed_at", sa.BigInteger),
    sa.Column("erased_at", sa.BigInteger),
    sa.Column("model_name", UserText),
    sa.Column("model_version", UserText),
    sa.Column("policy", UserText),
    sa.Column("attempt", sa.Integer, nullable=False),
    sa.Column("submitted_by", sa.Text),
    sa.Column("spec", sa.Text, nullable=False),
    sa.Column("horizon", sa.Integer, nullable=False),
    sa.Column("steps", sa.Integer, nullable=False),  # counted batches, and those that left a doubt
    sa.Column("batches", sa.Integer, nullable=False),
    sa.Column("record_hash", sa.Text),  # of its latest chain entry
    sa.Column("verdict", sa.Text),
    sa.Column("standing", sa.Text),
    sa.Column("state", sa.LargeBinary),
    sa.UniqueConstraint("project", "name", name="monitors_one_per_name"),
    sa.Index("monitors_by_project", "project", "serial"),
    sa.Index("monitors_by_attempt", "project", "model_name", "model_version", "policy", "attempt"),
)

monitor_batches = sa.Table(
    "monitor_batches",
    metadata,
    sa.Column("monitor_id", sa.Text, sa.ForeignKey("monitors.id"), primary_key=True),
    sa.Column("step", sa.Integer, primary_key=True),
    sa.Column("number", sa.Integer),  # null, like `outcome` and `point`, if it was refused
    sa.Column("batch", sa.Text, nullable=False),
    sa.Column("fingerprint", sa.Text, nullable=False),
    sa.Column("created_at", sa.BigInteger, nullable=False),
    sa.Column("submitted_by", sa.Text),
    sa.Column("record_hash", sa.Text, nullable=False),
    sa.Column("outcome", sa.Text),
    sa.Column("point", sa.LargeBinary),  # every group's estimates after it, for the plots
    sa.Column("tally", sa.LargeBinary, nullable=False),
    sa.UniqueConstraint("monitor_id", "number", name="monitor_batches_one_per_number"),
    sa.UniqueConstraint("monitor_id", "fingerprint", name="monitor_batches_one_per_content"),
    sa.Index(
        "monitor_batches_one_per_id",
        "monitor_id",
        "batch",
        unique=True,
        sqlite_where=sa.text("number IS NOT NULL"),
        postgresql_where=sa.text("number IS NOT NULL"),
    ),
)

chain = sa.Table(
    "chain",
    metadata,
    sa.Column("position", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("subject_id", sa.Text, nullable=False),
    sa.Column("entry", sa.Text, nullable=False),
    sa.Column("hash", sa.Text, nullable=False),
    sa.Column("kind", sa.Text, nullable=False, server_default="audit"),
    sa.Index("chain_by_subject", "subject_id", "position"),
)

jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("id", Serial, primary_key=True),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("subject", sa.Text, nullable=False),
    sa.Column("created_at", sa.BigInteger, nullable=False),
    sa.Column("due_at", sa.BigInteger, nullable=False),  # while leased, the lease's end
    sa.Column("leased", sa.Boolean, nullable=False),
    sa.Column("attempt", sa.Integer, nullable=False),  # only rises, so a stale lease never matches
    sa.Column("tries", sa.Integer, nullable=False),  # attempts that count towards the cap
    sa.Column("project", sa.Text, nullable=False, server_default=""),  # for fair queueing
    sa.Column("large", sa.Boolean, nullable=False, server_default=sa.false()),  # as a try has shown
    sa.UniqueConstraint("kind", "subject", name="jobs_one_per_subject"),
    sa.Index("jobs_by_due", "kind", "due_at"),
    sqlite_autoincrement=True,  # if ids were reused, a stale lease could match a new job
)

job_totals = sa.Table(
    "job_totals",
    metadata,
    sa.Column("outcome", sa.Text, primary_key=True),
    sa.Column("bucket_ms", sa.BigInteger, primary_key=True),
    sa.Column("jobs", sa.BigInteger, nullable=False),
    sa.Column("total_ms", sa.BigInteger, nullable=False),
)

idempotency_keys = sa.Table(
    "idempotency_keys",
    metadata,
    sa.Column("project", sa.Text, primary_key=True),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("reserved_until", sa.BigInteger, nullable=False),
    sa.Column("fingerprint", sa.Text),
    sa.Column("audit_id", sa.Text),
)

api_keys = sa.Table(
    "api_keys",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("hash", sa.Text, nullable=False, unique=True),
    sa.Column("project", sa.Text, nullable=False),
    sa.Column("role", sa.Text, nullable=False),
    sa.Column("created_at", sa.BigInteger, nullable=False),
    sa.Column("revoked_at", sa.BigInteger),
    sa.Column("name", UserText),
    sa.Column("created_by", sa.Text),
    sa.Column("expires_at", sa.BigInteger),
)

deliveries = sa.Table(
    "deliveries",
    metadata,
    sa.Column("serial", Serial, primary_key=True),
    sa.Column("id", sa.Text, nullable=False, unique=True),
    sa.Column("audit_id", sa.Text, sa.ForeignKey("audits.id"), index=True),
    sa.Column("project", sa.Text, nullable=False),
    sa.Column("receiver", sa.Text, nullable=False),
    sa.Column("event", sa.Text, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("created_at", sa.BigInteger, nullable=False),
    sa.Column("give_up_at", sa.BigInteger, nullable=False),
    sa.Column("failures", sa.Integer, nullable=False),  # since it was last queued
    sa.Column("payload", sa.Text, nullable=False),
    sa.Column("monitor", sa.Text),  # its name, for an event that is about no audit
    sa.Index("deliveries_by_project", "project", "serial"),
    sa.Index("deliveries_by_monitor", "project", "monitor", "serial"),
)

delivery_attempts = sa.Table(
    "delivery_attempts",
    metadata,
    sa.Column("serial", Serial, primary_key=True),
    sa.Column(
        "delivery_id",
        sa.Text,
        sa.ForeignKey("deliveries.id", ondelete="CASCADE"),
        nullable=False,
        index=True,
    ),
    sa.Column("at", sa.BigInteger, nullable=False),
    sa.Column("http_status", sa.Integer),
    sa.Column("error", sa.Text),
)

registry_checks = sa.Table(
    "registry_checks",
    metadata,
    sa.Column("serial", Serial, primary_key=True),
    sa.Column("id", sa.Text, nullable=False, unique=True),
    sa.Column("registry", sa.Text, nullable=False),
    sa.Column("project", sa.Text, nullable=False),
    sa.Column("cause", sa.Text, nullable=False),
    sa.Column("cause_id", sa.Text, nullable=False),
    sa.Column("model", UserText, nullable=False),
    sa.Column("version", sa.Text, nullable=False),
    # Tells a version from an earlier one of the same number, whose model was deleted.
    sa.Column("version_created_at", sa.BigInteger),
    sa.Column("created_at", sa.BigInteger, nullable=False),
    sa.Column("status", sa.Text, nullable=False),
    sa.Column("detail", UserText),
    sa.Column("audit_id", sa.Text),
    sa.Column("workspace", sa.Text, nullable=False, server_default="default"),
    sa.Column("alias_expires_at", sa.BigInteger),  # when the review that opened its gate runs out
    sa.UniqueConstraint("registry", "cause", "cause_id", name="registry_checks_one_per_cause"),
    sa.Index("registry_checks_by_version", "registry", "model", "version"),
    sa.Index("registry_checks_by_name", "project", "model", "version"),
    sa.Index("registry_checks_by_creation", "registry", "version_created_at"),
    sa.Index("registry_checks_by_expiry", "alias_expires_at"),
)

people = sa.Table(
    "people",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("identity", sa.Text, nullable=False, unique=True),  # a hash of issuer and subject
    sa.Column("name", UserText),
)

sessions = sa.Table(
    "sessions",
    metadata,
    sa.Column("hash", sa.Text, primary_key=True),
    sa.Column("caller", sa.Text, nullable=False),  # a key's id, or a person's
    sa.Column("groups", sa.Text, nullable=False),  # a person's, as JSON
    sa.Column("project", sa.Text, nullable=False),
    sa.Column("expires_at", sa.BigInteger, nullable=False),
)

signing_keys = sa.Table(
    "signing_keys",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("public_key", sa.Text, nullable=False),
    sa.Column("created_at", sa.BigInteger, nullable=False),
)
