"""Take, keep and hand back jobs."""

from app.services.context import Context
from app.storage import audits, jobs
from app.storage.jobs import Kind, Lease


def claim(context: Context, kind: Kind) -> Lease | None:
    with context.database.write() as connection:
        lease = jobs.claim(connection, kind, context.settings.lease_seconds)
        if lease and kind == "audit":
            audits.set_status_in_any_project(connection, lease.subject, "running")
    return lease


def renew(context: Context, lease: Lease) -> None:
    with context.database.write() as connection:
        jobs.renew(connection, lease, context.settings.lease_seconds)


def hand_back(context: Context, lease: Lease, *, at_fault: bool) -> None:
    """Return a job to the queue.

    `at_fault` means that the job itself failed, as opposed to a shutdown or an outage. Only then
    does the try count towards `max_attempts`, and the next one wait.
    """
    pause = context.settings.poll_seconds * 2 ** min(lease.tries, 8) if at_fault else 0
    tries = lease.tries if at_fault else lease.tries - 1
    with context.database.write() as connection:
        jobs.release(connection, lease, pause, tries=tries)
        if lease.kind == "audit":
            audits.set_status_in_any_project(connection, lease.subject, "queued")
