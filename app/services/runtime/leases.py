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
    """Only a try that the job itself spoiled counts towards its cap, and earns a pause."""
    pause = context.settings.poll_seconds * 2 ** min(lease.tries, 8) if at_fault else 0
    with context.database.write() as connection:
        jobs.release(connection, lease, pause, tries=lease.tries - (not at_fault))
        if lease.kind == "audit":
            audits.set_status_in_any_project(connection, lease.subject, "queued")
