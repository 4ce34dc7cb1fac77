"""Running totals of finished audits, so that any API process can report on every worker."""

from functools import cache

import sqlalchemy as sa

from app.storage.database import upsert
from app.storage.schema import Row, audits, job_totals

BUCKETS_MS = (10, 30, 100, 300, 1000, 3000, 10_000, 30_000, 100_000)
_OVERFLOW_BUCKET_MS = 2**62


@cache
def _add_statement(dialect: str) -> sa.Insert:
    insert = upsert(dialect, job_totals)
    sums = {name: job_totals.c[name] + insert.excluded[name] for name in ("jobs", "total_ms")}
    return insert.on_conflict_do_update(index_elements=["outcome", "bucket_ms"], set_=sums)


def add(connection: sa.Connection, outcome: str, seconds: float) -> None:
    elapsed = round(seconds * 1000)
    bucket = next((edge for edge in BUCKETS_MS if elapsed <= edge), _OVERFLOW_BUCKET_MS)
    values = {"outcome": outcome, "bucket_ms": bucket, "jobs": 1, "total_ms": elapsed}
    connection.execute(_add_statement(connection.dialect.name), values)


def read(connection: sa.Connection) -> list[Row]:
    return list(connection.execute(job_totals.select()))


def are_all_of(connection: sa.Connection, project: str) -> bool:
    """Whether no other project has an audit. Each end of the index takes one look-up."""
    ends = (sa.func.min(audits.c.project), sa.func.max(audits.c.project))
    return all(connection.scalar(sa.select(end)) in (None, project) for end in ends)
