"""The queue of jobs. A worker leases a job's row for a time, and renews the lease as it works.

Each claim raises the job's attempt number, and each write by a worker names the number that it was
given. So a worker whose job has passed to another changes nothing, and gets `LeaseLost`.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import sqlalchemy as sa

from app.storage.conditions import owned_by
from app.storage.database import Now, upsert
from app.storage.schema import Row, audits, deliveries, jobs

Kind = Literal["audit", "webhook", "registry"]


@dataclass(frozen=True)
class Lease:
    job_id: int
    kind: Kind
    subject: str  # an audit's id, a delivery's id, or a registry and a model as a JSON list
    attempt: int  # how often the job has been claimed
    tries: int  # the claims that count towards `max_attempts`


class LeaseLost(Exception):
    """The job was cancelled, or another worker has taken it."""


# Every audit runs these, and building a statement costs several times more than running it.
_OF_KIND = jobs.c.kind == sa.bindparam("of_kind")
_MS_FROM_NOW = Now() + sa.bindparam("ms", type_=sa.BigInteger)
_OLDEST_DUE = (
    sa.select(jobs.c.id)
    .where(_OF_KIND, jobs.c.due_at <= Now())
    .order_by(jobs.c.id)
    .limit(1)
    .with_for_update(skip_locked=True)
    .scalar_subquery()
)
_CLAIM = (
    jobs.update()
    .where(jobs.c.id == _OLDEST_DUE)
    .values(due_at=_MS_FROM_NOW, leased=True, attempt=jobs.c.attempt + 1, tries=jobs.c.tries + 1)
    .returning(jobs.c.id, jobs.c.subject, jobs.c.attempt, jobs.c.tries)
)
_STILL_HELD = (
    jobs.c.id == sa.bindparam("job"),
    jobs.c.attempt == sa.bindparam("held_attempt"),
    jobs.c.leased,
)
_POSTPONE = jobs.update().where(*_STILL_HELD).values(due_at=_MS_FROM_NOW)
_COMPLETE = jobs.delete().where(*_STILL_HELD)
_DEPTH = sa.select(sa.func.count()).where(_OF_KIND)


@cache
def _enqueue_statement(dialect: str) -> sa.Insert:
    new = {"created_at": Now(), "due_at": Now(), "leased": False, "attempt": 0, "tries": 0}
    due = {"due_at": sa.case((jobs.c.leased, jobs.c.due_at), else_=Now())}
    insert = upsert(dialect, jobs).values(new)
    return insert.on_conflict_do_update(index_elements=["kind", "subject"], set_=due)


def enqueue(connection: sa.Connection, kind: Kind, subject: str) -> None:
    """Make the subject's job due now, unless it is running.

    A running job's row stays locked until this commits, so its worker sees what was added.
    """
    connection.execute(
        _enqueue_statement(connection.dialect.name), {"kind": kind, "subject": subject}
    )


def claim(connection: sa.Connection, kind: Kind, seconds: float) -> Lease | None:
    """Lease the oldest job that is due, or whose last lease ran out."""
    row = connection.execute(_CLAIM, {"of_kind": kind, "ms": round(seconds * 1000)}).first()
    return Lease(row.id, kind, row.subject, row.attempt, row.tries) if row else None


def renew(connection: sa.Connection, lease: Lease, seconds: float) -> None:
    _change_if_held(connection, lease, _POSTPONE, ms=round(seconds * 1000))


def release(connection: sa.Connection, lease: Lease, delay: float, *, tries: int) -> None:
    """Hand the job back, due after `delay`, with `tries` counted towards its cap."""
    _change_if_held(connection, lease, _POSTPONE, ms=round(delay * 1000), leased=False, tries=tries)


def complete(connection: sa.Connection, lease: Lease) -> None:
    _change_if_held(connection, lease, _COMPLETE)


def _change_if_held(
    connection: sa.Connection, lease: Lease, change: sa.Update | sa.Delete, **values: int
) -> None:
    held = {"job": lease.job_id, "held_attempt": lease.attempt}
    if connection.execute(change, held | values).rowcount == 0:
        raise LeaseLost


def withdraw(
    connection: sa.Connection, project: str, kind: Literal["audit", "webhook"], subject: str
) -> bool:
    """Remove the job of a project's audit or delivery, whoever holds it. False if there is none."""
    subjects = audits if kind == "audit" else deliveries
    removal = jobs.delete().where(
        jobs.c.kind == kind, jobs.c.subject == subject, owned_by(project, subjects, jobs.c.subject)
    )
    return connection.execute(removal).rowcount > 0


def depth(connection: sa.Connection, kind: Kind) -> int:
    """The number of jobs of this kind that are waiting or running, over all projects."""
    return connection.execute(_DEPTH, {"of_kind": kind}).scalar_one()


def backlog(connection: sa.Connection) -> list[Row]:
    """For each kind with jobs: how many, and the oldest one's age in milliseconds."""
    age: sa.ColumnElement[Any] = Now() - sa.func.min(jobs.c.created_at)
    query = sa.select(jobs.c.kind, sa.func.count().label("depth"), age.label("age_ms"))
    return list(connection.execute(query.group_by(jobs.c.kind)))
