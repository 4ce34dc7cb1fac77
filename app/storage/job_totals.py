"""Running totals of finished audits, so that any API process can report on every worker."""

import sqlalchemy as sa

from app.storage.database import upsert
from app.storage.schema import Row, job_totals

BUCKETS_MS = (10, 30, 100, 300, 1000, 3000, 10_000, 30_000, 100_000)
_BEYOND = 2**62


def add(connection: sa.Connection, outcome: str, seconds: float) -> None:
    elapsed = round(seconds * 1000)
    bucket = next((edge for edge in BUCKETS_MS if elapsed <= edge), _BEYOND)
    connection.execute(
        upsert(connection, job_totals)
        .values(outcome=outcome, bucket_ms=bucket, jobs=1, total_ms=elapsed)
        .on_conflict_do_update(
            index_elements=["outcome", "bucket_ms"],
            set_={"jobs": job_totals.c.jobs + 1, "total_ms": job_totals.c.total_ms + elapsed},
        )
    )


def read(connection: sa.Connection) -> list[Row]:
    return list(connection.execute(job_totals.select()))
