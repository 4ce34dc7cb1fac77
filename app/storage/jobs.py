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

Kind = Literal["audit", "source", "webhook", "registry"]
# An unfinished audit has one of these. Reading its source, if it has one, comes first.
OF_AN_AUDIT: tuple[Kind, ...] = ("source", "audit")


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
_OF_PROJECT = jobs.c.project == sa.bindparam("of_project")
_IS_DUE = jobs.c.due_at <= Now()
_QUEUES = (
    sa.select(
        jobs.c.project,
        sa.func.count().filter(jobs.c.leased, ~_IS_DUE).label("running"),
        sa.func.count().filter(_IS_DUE, ~jobs.c.large).label("due_small"),
        sa.func.count().filter(_IS_DUE, jobs.c.large).label("due_large"),
    )
    .where(_OF_KIND, jobs.c.leased | _IS_DUE)
    .group_by(jobs.c.project)
)
_OLDEST_DUE = (
    sa.select(jobs.c.id)
    .where(_OF_KIND, _OF_PROJECT, _IS_DUE)
    .where(~jobs.c.large | sa.bindparam("large_too", type_=sa.Boolean))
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
_UNFINISHED_AUDITS = sa.select(sa.func.count(), sa.func.count().filter(_OF_PROJECT)).where(
    sa.or_(*(jobs.c.kind == kind for kind in OF_AN_AUDIT))
)


@cache
def _enqueue_statement(dialect: str) -> sa.Insert:
    new = {"created_at": Now(), "due_at": Now(), "leased": False, "attempt": 0, "tries": 0}
    due = {"due_at": sa.case((jobs.c.leased, jobs.c.due_at), else_=Now())}
    insert = upsert(dialect, jobs).values(new)
    return insert.on_conflict_do_update(index_elements=["kind", "subject"], set_=due)


def enqueue(connection: sa.Connection, kind: Kind, subject: str, project: str = "") -> None:
    """Make the subject's job due now, unless it is running.

    A running job's row stays locked until this commits, so its worker sees what was added.
    """
    job = {"kind": kind, "subject": subject, "project": project}
    connection.execute(_enqueue_statement(connection.dialect.name), job)


def queues(connection: sa.Connection, kind: Kind) -> list[Row]:
    """For each project: how many of its jobs are `running`, `due_small` and `due_large`."""
    return list(connection.execute(_QUEUES, {"of_kind": kind}))


def claim(
    connection: sa.Connection, kind: Kind, project: str, seconds: float, *, large_too: bool
) -> Lease | None:
    """Lease the project's oldest job that is due, or whose last lease ran out."""
    wanted = {"of_kind": kind, "of_project": project, "large_too": large_too}
    row = connection.execute(_CLAIM, wanted | {"ms": round(seconds * 1000)}).first()
    return Lease(row.id, kind, row.subject, row.attempt, row.tries) if row else None


def renew(connection: sa.Connection, lease: Lease, seconds: float) -> None:
    _change_if_held(connection, lease, _POSTPONE, ms=round(seconds * 1000))


def release(connection: sa.Connection, lease: Lease, delay: float, *, tries: int) -> None:
    """Hand the job back, due after `delay`, with `tries` counted towards its cap."""
    _change_if_held(connection, lease, _POSTPONE, ms=round(delay * 1000), leased=False, tries=tries)


def mark_large(connection: sa.Connection, lease: Lease) -> None:
    _change_if_held(connection, lease, jobs.update().where(*_STILL_HELD), large=True)


def require_held(connection: sa.Connection, lease: Lease) -> None:
    if not connection.execute(sa.select(jobs.c.id).where(*_STILL_HELD), _held(lease)).first():
        raise LeaseLost


def _held(lease: Lease) -> dict[str, int]:
    return {"job": lease.job_id, "held_attempt": lease.attempt}


def complete(connection: sa.Connection, lease: Lease) -> None:
    _change_if_held(connection, lease, _COMPLETE)


def _change_if_held(
    connection: sa.Connection, lease: Lease, change: sa.Update | sa.Delete, **values: int
) -> None:
    if connection.execute(change, _held(lease) | values).rowcount == 0:
        raise LeaseLost


def withdraw(connection: sa.Connection, project: str, kind: Kind, subject: str) -> bool:
    """Remove the job of a project's audit or delivery, whoever holds it. False if there is none."""
    subjects = audits if kind in OF_AN_AUDIT else deliveries
    removal = jobs.delete().where(
        jobs.c.kind == kind, jobs.c.subject == subject, owned_by(project, subjects, jobs.c.subject)
    )
    return connection.execute(removal).rowcount > 0


def unfinished_audits(connection: sa.Connection, project: str) -> tuple[int, int]:
    """The number of audits that are waiting or running: in all, and of the project."""
    in_all, own = connection.execute(_UNFINISHED_AUDITS, {"of_project": project}).one()
    return in_all, own


def backlog(connection: sa.Connection) -> list[Row]:
    """For each kind with jobs: how many, and the oldest one's age in milliseconds."""
    age: sa.ColumnElement[Any] = Now() - sa.func.min(jobs.c.created_at)
    query = sa.select(jobs.c.kind, sa.func.count().label("depth"), age.label("age_ms"))
    return list(connection.execute(query.group_by(jobs.c.kind)))
