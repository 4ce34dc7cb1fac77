"""Take, keep and hand back jobs."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import sqlalchemy as sa

from app.services.context import Context
from app.storage import jobs, schema
from app.storage.jobs import Kind, Lease, LeaseLost
from app.storage.rows import rows_in_any_project


def claim(context: Context, kind: Kind) -> Lease | None:
    """The oldest job of the project that has the fewest running. Chance decides between equals."""
    with context.database.read() as connection:
        queues = jobs.queues(connection, kind)
    random.shuffle(queues)
    slots = context.audit_slots
    for queue in sorted(queues, key=lambda queue: queue.running):
        # An audit that could not start here stays in the queue, where another worker may take it.
        if kind == "audit" and not slots.small.is_free(queue.project):
            continue
        large_too = bool(queue.due_large) and slots.large.is_free(queue.project)
        if not (queue.due_small or large_too):
            continue
        with context.database.write() as connection:
            seconds = context.settings.lease_seconds
            lease = jobs.claim(connection, kind, queue.project, seconds, large_too=large_too)
            if lease:
                _set_status(connection, lease, "running")
        if lease:
            return lease
    return None


@contextmanager
def holding(context: Context, lease: Lease) -> Iterator[sa.Connection]:
    """A transaction that begins by renewing the lease, and so locks the job's row."""
    with context.database.write() as connection:
        jobs.postpone(connection, lease, context.settings.lease_seconds)
        yield connection


def renew(context: Context, lease: Lease) -> None:
    with holding(context, lease):
        pass


def check(context: Context, lease: Lease) -> None:
    """Raise `LeaseLost` as `renew` does, but without a write."""
    with context.database.read() as connection:
        if not jobs.held(connection, lease).first():
            raise LeaseLost


def hand_back(context: Context, lease: Lease, *, at_fault: bool, as_large: bool = False) -> None:
    """Return a job to the queue.

    `at_fault` means that the job itself failed, as opposed to a shutdown or an outage. Only then
    does the try count towards `max_attempts`, and the next one wait. `as_large` leaves the job to
    a worker that has a slot for large work.
    """
    pause = context.settings.poll_seconds * 2 ** min(lease.tries, 8) if at_fault else 0
    tries = lease.tries if at_fault else lease.tries - 1
    with context.database.write() as connection:
        large = {"large": True} if as_large else {}
        jobs.postpone(connection, lease, pause, leased=False, tries=tries, **large)
        _set_status(connection, lease, "queued")


def _set_status(connection: sa.Connection, lease: Lease, status: str) -> None:
    if lease.kind == "audit":
        rows_in_any_project(connection, schema.audits, id=lease.subject).update(status=status)
