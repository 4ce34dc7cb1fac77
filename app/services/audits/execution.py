"""Run an audit's job, and finish the audit in one transaction."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import orjson
import sqlalchemy as sa

from app.services import documents, webhooks
from app.services.audits import records
from app.services.context import Context
from app.services.runtime import children
from app.services.runtime.logs import log
from app.storage import audits, chain, group_pages, job_totals, jobs
from app.storage.jobs import Lease
from app.storage.schema import Row
from bop_audit.analysis.audit import analyse
from bop_audit.analysis.slices import SLICES_SHOWN
from bop_audit.errors import AuditError, TooLarge
from bop_audit.explain.answer import with_answer
from bop_audit.schemas.audit import Failure, Status, headline
from bop_audit.schemas.spec import Spec
from bop_audit.tables.reading import load_tally
from bop_audit.version import __version__

_ASK_FOR_LESS = (
    "Use fewer groups, guards or resamples, or download its tally and run `bop-audit audit` on it."
)


@dataclass(frozen=True)
class Outcome:
    """How an audit ends, ready to store."""

    status: Status
    error: str | None = None
    verdict: str | None = None
    headline: str | None = None
    result: str | None = None
    pages: Sequence[group_pages.Page] = ()
    slice_pages: Sequence[group_pages.Page] = ()

    def content_hashes(self, tally_file: bytes | None) -> dict[str, str | None]:
        return records.content_hashes(
            tally_file, self.verdict, self.headline, self.result, self.pages, self.slice_pages
        )


def compute(spec_text: str, tally_file: bytes, *, attempt: int = 1) -> Outcome:
    spec = Spec.model_validate_json(spec_text)
    analysis = analyse(load_tally(tally_file, spec), spec)
    result = with_answer(spec, analysis.result, attempt)
    slices = ((each["finding"], orjson.dumps(each)) for each in analysis.slices())
    return Outcome(
        "succeeded",
        verdict=result.verdict,
        headline=headline(result).model_dump_json(),
        result=result.model_dump_json(),
        pages=group_pages.pack(analysis.group_lines()),
        slice_pages=group_pages.pack(slices, SLICES_SHOWN),
    )


def run_audit(context: Context, lease: Lease) -> None:
    started = time.monotonic()
    audit, tally_file = leased_audit(context, lease)
    if tally_file is None:
        raise LookupError("the audit has no tally")
    call = partial(compute, audit.spec, tally_file, attempt=audit.attempt)
    task = children.Task(call, audit.project, "Computing this audit", _ASK_FOR_LESS)
    try:
        outcome = children.attempt(context.settings, task, context.audit_slots)
    except TooLarge as error:  # another try would need as much
        outcome = failure(error)
    commit(context, lease, audit.project, outcome, tally_file, started)


def fail_audit(context: Context, lease: Lease) -> None:
    """Give up on an audit that has crashed or killed its worker too often."""
    error = AuditError(
        "attempts_exhausted",
        f"The computation broke off {context.settings.max_attempts} times, so there is no "
        "verdict. The operator will find the cause in the worker's log, under this audit's id; "
        "then submit it again.",
    )
    audit, tally_file = leased_audit(context, lease)
    commit(context, lease, audit.project, failure(error), tally_file, time.monotonic())


def failure(error: AuditError) -> Outcome:
    return Outcome("failed", error=Failure(code=error.code, detail=error.detail).model_dump_json())


def leased_audit(context: Context, lease: Lease) -> tuple[Row, bytes | None]:
    """The audit that a job names, and its tally file if it has one."""
    with context.database.read() as connection:
        audit = audits.find_in_any_project(connection, lease.subject)
        if audit is None:
            raise LookupError("the job has no audit")
        return audit, audits.tally_file(connection, audit.project, audit.id)


def commit(
    context: Context,
    lease: Lease,
    project: str,
    outcome: Outcome,
    tally_file: bytes | None,
    started: float,
) -> None:
    # Hashing a large audit is slow, so it is done before the transaction takes any lock.
    content_hashes = outcome.content_hashes(tally_file)
    with context.database.write() as connection:
        jobs.complete(connection, lease)
        event_count = finish(context, connection, project, lease.subject, outcome, content_hashes)
        counted_as = "failed" if outcome.error else outcome.verdict or "none"
        job_totals.add(connection, counted_as, time.monotonic() - started)
    context.signals.finished(lease.subject)
    for _ in range(event_count):
        context.signals.queued("webhook")
    log.info("audit_finished", audit_id=lease.subject, status=outcome.status)


def finish(
    context: Context,
    connection: sa.Connection,
    project: str,
    audit_id: str,
    outcome: Outcome,
    content_hashes: dict[str, str | None],
) -> int:
    """Store the outcome, add it to the chain and queue its events. Returns the number of events.

    The caller must have removed the audit's job in this transaction. Only one transaction can do
    that, so an audit never finishes twice.
    """
    row = audits.finish(
        connection,
        project,
        audit_id,
        outcome.result,
        status=outcome.status,
        service_version=__version__,
        error=outcome.error,
        verdict=outcome.verdict,
        headline=outcome.headline,
    )
    group_pages.insert(connection, audit_id, outcome.pages)
    group_pages.insert(connection, audit_id, outcome.slice_pages, "slices")
    entry = records.finished_entry(row, content_hashes)
    record_hash = chain.append(connection, "audit", audit_id, entry)
    audits.update(connection, project, audit_id, record_hash=record_hash)
    if outcome.status == "cancelled":
        return 0
    event, data = f"audit.{row.status}", documents.listed_audit(row) | {"record_hash": record_hash}
    return webhooks.queue_event(
        context, connection, project, event, row.finished_at, data, audit_id=audit_id
    )
