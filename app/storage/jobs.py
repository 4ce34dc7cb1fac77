"""The queue of jobs. A worker leases a job's row for a time, and renews the lease as it works.

Each claim raises the job's attempt number, and each write by a worker names the number that it was
given. So a worker whose job has passed to another changes nothing, and gets `LeaseLost`.
"""

from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sa

from app.storage.database import Now, from_now, upsert
from app.storage.rows import Rows, rows_in_any_project
from app.storage.schema import Row, job_totals, jobs

Kind = Literal["audit", "source", "webhook", "registry"]
# An unfinished audit has one of these. Reading its source, if it has one, comes first.
OF_AN_AUDIT: tuple[Kind, ...] = ("source", "audit")
BUCKETS_MS = (10, 30, 100, 300, 1000, 3000, 10_000, 30_000, 100_000)
_OVERFLOW_BUCKET_MS = 2**62


@dataclass(frozen=True)
class Lease:
    job_id: int
    kind: Kind
    subject: str  # an audit's id, a delivery's id, or a registry and a model as a JSON list
    attempt: int  # how often the job has been claimed
    tries: int  # the claims that count towards `max_attempts`


class LeaseLost(Exception):
    """The job was cancelled, or another worker has taken it."""


_IS_DUE = jobs.c.due_at <= Now()
_QUEUES = (
    sa.select(
        jobs.c.project,
        sa.func.count().filter(jobs.c.leased, ~_IS_DUE).label("running"),
        sa.func.count().filter(_IS_DUE, ~jobs.c.large).label("due_small"),
        sa.func.count().filter(_IS_DUE, jobs.c.large).label("due_large"),
    )
    .where(jobs.c.kind == sa.bindparam("of_kind"), jobs.c.leased | _IS_DUE)
    .group_by(jobs.c.project)
)


def enqueue(connection: sa.Connection, kind: Kind, subject: str, project: str) -> None:
    """Make the subject's job due now, unless it is running.

    A running job's row stays locked until this commits, so its worker sees what was added.
    """
    new = {"created_at": Now(), "due_at": Now(), "leased": False, "attempt": 0, "tries": 0}
    due = {"due_at": sa.case((jobs.c.leased, jobs.c.due_at), else_=Now())}
    insert = upsert(connection, jobs).values(kind=kind, subject=subject, project=project, **new)
    connection.execute(insert.on_conflict_do_update(index_elements=["kind", "subject"], set_=due))


def queues(connection: sa.Connection, kind: Kind) -> list[Row]:
    """For each project: how many of its jobs are `running`, `due_small` and `due_large`."""
    return list(connection.execute(_QUEUES, {"of_kind": kind}))


def claim(
    connection: sa.Connection, kind: Kind, project: str, seconds: float, *, large_too: bool
) -> Lease | None:
    """Lease the project's oldest job that is due, or whose last lease ran out."""
    due = sa.select(jobs.c.id).where(jobs.c.kind == kind, jobs.c.project == project, _IS_DUE)
    fitting = due if large_too else due.where(~jobs.c.large)
    oldest = fitting.order_by(jobs.c.id).limit(1).with_for_update(skip_locked=True)
    claimed = rows_in_any_project(connection, jobs, id=oldest.scalar_subquery()).update(
        due_at=from_now(seconds), leased=True, attempt=jobs.c.attempt + 1, tries=jobs.c.tries + 1
    )
    return next((Lease(job.id, kind, job.subject, job.attempt, job.tries) for job in claimed), None)


def held(connection: sa.Connection, lease: Lease) -> Rows:
    """The job's row, for as long as the lease is held."""
    job = rows_in_any_project(connection, jobs, id=lease.job_id)
    return job.where(jobs.c.leased, attempt=lease.attempt)


def postpone(connection: sa.Connection, lease: Lease, seconds: float, **values: object) -> None:
    """Renew the lease, or with `leased=False` hand the job back until then."""
    if not held(connection, lease).update(due_at=from_now(seconds), **values):
        raise LeaseLost


def complete(connection: sa.Connection, lease: Lease) -> None:
    if not held(connection, lease).delete():
        raise LeaseLost


def withdraw(connection: sa.Connection, kind: Kind, subject: Row) -> bool:
    """Remove the job of an audit or a delivery, whoever holds it. False if there is none."""
    return rows_in_any_project(connection, jobs, kind=kind, subject=subject.id).delete() > 0


def unfinished_audits(connection: sa.Connection, project: str) -> tuple[int, int]:
    """The number of audits that are waiting or running: in all, and of the project."""
    counts = sa.select(sa.func.count(), sa.func.count().filter(jobs.c.project == project))
    in_all, own = connection.execute(counts.where(jobs.c.kind.in_(OF_AN_AUDIT))).one()
    return in_all, own


def backlog(connection: sa.Connection) -> list[Row]:
    """For each kind with jobs: how many, and the oldest one's age in milliseconds."""
    age: sa.ColumnElement[Any] = Now() - sa.func.min(jobs.c.created_at)
    query = sa.select(jobs.c.kind, sa.func.count().label("depth"), age.label("age_ms"))
    return list(connection.execute(query.group_by(jobs.c.kind)))


def count_finished(connection: sa.Connection, outcome: str, seconds: float) -> None:
    """Add an audit to the running totals, from which any API process reports on every worker."""
    elapsed = round(seconds * 1000)
    bucket = next((edge for edge in BUCKETS_MS if elapsed <= edge), _OVERFLOW_BUCKET_MS)
    row = {"outcome": outcome, "bucket_ms": bucket, "jobs": 1, "total_ms": elapsed}
    sums = {name: job_totals.c[name] + row[name] for name in ("jobs", "total_ms")}
    insert = upsert(connection, job_totals).values(row)
    keys = job_totals.primary_key
    connection.execute(insert.on_conflict_do_update(index_elements=keys, set_=sums))
