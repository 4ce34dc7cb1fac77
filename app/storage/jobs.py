"""The queue: leased rows. Every write by a lease's holder is fenced by its attempt number."""

from dataclasses import dataclass
from typing import Any, Literal

import sqlalchemy as sa

from app.storage.database import Now, from_now, upsert
from app.storage.schema import Row, jobs

Kind = Literal["audit", "webhook", "registry"]


@dataclass(frozen=True)
class Lease:
    job_id: int
    kind: Kind
    subject: str
    attempt: int
    tries: int


class LeaseLost(Exception):
    """The job was cancelled, or another worker has taken it."""


def enqueue(connection: sa.Connection, kind: Kind, subject: str) -> None:
    """Make the subject's job due now, unless it is running.

    A running job's row stays locked until this commits, so its worker sees what was added.
    """
    new = {"created_at": Now(), "due_at": Now(), "leased": False, "attempt": 0, "tries": 0}
    due = sa.case((jobs.c.leased, jobs.c.due_at), else_=Now())
    statement = upsert(connection, jobs).values(kind=kind, subject=subject, **new)
    connection.execute(
        statement.on_conflict_do_update(index_elements=["kind", "subject"], set_={"due_at": due})
    )


def claim(connection: sa.Connection, kind: Kind, seconds: float) -> Lease | None:
    """Lease the oldest job that is due, or whose last lease ran out."""
    oldest = (
        sa.select(jobs.c.id)
        .where(jobs.c.kind == kind, jobs.c.due_at <= Now())
        .order_by(jobs.c.id)
        .limit(1)
        .with_for_update(skip_locked=True)
        .scalar_subquery()
    )
    row = connection.execute(
        jobs.update()
        .where(jobs.c.id == oldest)
        .values(
            due_at=from_now(seconds),
            leased=True,
            attempt=jobs.c.attempt + 1,
            tries=jobs.c.tries + 1,
        )
        .returning(jobs.c.id, jobs.c.subject, jobs.c.attempt, jobs.c.tries)
    ).first()
    return Lease(row.id, kind, row.subject, row.attempt, row.tries) if row else None


def renew(connection: sa.Connection, lease: Lease, seconds: float) -> None:
    _fenced(connection, lease, jobs.update().values(due_at=from_now(seconds)))


def release(connection: sa.Connection, lease: Lease, delay: float, *, tries: int) -> None:
    """Hand the job back, due after `delay`, with `tries` counted towards its cap."""
    change = jobs.update().values(due_at=from_now(delay), leased=False, tries=tries)
    _fenced(connection, lease, change)


def complete(connection: sa.Connection, lease: Lease) -> None:
    _fenced(connection, lease, jobs.delete())


def _fenced(connection: sa.Connection, lease: Lease, change: sa.Update | sa.Delete) -> None:
    held = (jobs.c.id == lease.job_id, jobs.c.attempt == lease.attempt, jobs.c.leased)
    if connection.execute(change.where(*held)).rowcount == 0:
        raise LeaseLost


def withdraw(connection: sa.Connection, kind: Kind, subject: str) -> bool:
    """Remove a job, whoever holds it. False if there is none."""
    removal = jobs.delete().where(jobs.c.kind == kind, jobs.c.subject == subject)
    return connection.execute(removal).rowcount > 0


def depth(connection: sa.Connection, kind: Kind) -> int:
    return connection.execute(sa.select(sa.func.count()).where(jobs.c.kind == kind)).scalar_one()


def backlog(connection: sa.Connection) -> list[Row]:
    """For each kind with jobs: how many, and the oldest one's age in milliseconds."""
    age: sa.ColumnElement[Any] = Now() - sa.func.min(jobs.c.created_at)
    query = sa.select(jobs.c.kind, sa.func.count().label("depth"), age.label("age_ms"))
    return list(connection.execute(query.group_by(jobs.c.kind)))
