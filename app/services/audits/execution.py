"""Run an audit's job, and finish the audit in one transaction."""

import time
from functools import partial

import orjson
import sqlalchemy as sa

from app.services import documents, webhooks
from app.services.audits import records
from app.services.audits.records import Outcome
from app.services.context import Context
from app.services.runtime import children
from app.services.runtime.logs import log
from app.storage import audits, chain, group_pages, jobs, schema
from app.storage.database import Now
from app.storage.jobs import Lease
from app.storage.rows import rows_in_any_project, rows_of
from app.storage.schema import Row
from bop_audit.analysis.audit import analyse
from bop_audit.analysis.slices import SLICES_SHOWN
from bop_audit.errors import AuditError, TooLarge
from bop_audit.explain.answer import with_answer
from bop_audit.schemas.audit import Failure, headline
from bop_audit.schemas.spec import Spec
from bop_audit.tables.reading import load_tally
from bop_audit.version import __version__

_COMPUTING = children.Activity(
    "Computing this audit",
    "Use fewer groups, guards or resamples, or download its tally and run `bop-audit audit` on it.",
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
    task = partial(compute, audit.spec, tally_file, attempt=audit.attempt)
    slots = context.audit_slots.small, context.audit_slots.large
    try:
        outcome = children.attempt(context.settings, audit.project, _COMPUTING, task, *slots)
    except TooLarge as error:  # another try would need as much
        outcome = failure(error)
    commit(context, lease, audit, outcome, tally_file, started)


def fail_audit(context: Context, lease: Lease) -> None:
    """Give up on an audit that has crashed or killed its worker too often."""
    error = AuditError(
        "attempts_exhausted",
        f"The computation broke off {context.settings.max_attempts} times, so there is no "
        "verdict. The operator will find the cause in the worker's log, under this audit's id; "
        "then submit it again.",
    )
    audit, tally_file = leased_audit(context, lease)
    commit(context, lease, audit, failure(error), tally_file, time.monotonic())


def failure(error: AuditError) -> Outcome:
    return Outcome("failed", error=Failure(code=error.code, detail=error.detail).model_dump_json())


def leased_audit(context: Context, lease: Lease) -> tuple[Row, bytes | None]:
    """The audit that a job names, and its tally file if it has one."""
    with context.database.read() as connection:
        audit = rows_in_any_project(connection, schema.audits, id=lease.subject).one()
        return audit, audits.tally_file(connection, audit)


def commit(
    context: Context,
    lease: Lease,
    audit: Row,
    outcome: Outcome,
    tally_file: bytes | None,
    started: float,
) -> None:
    # Hashing a large audit is slow, so it is done before the transaction takes any lock.
    content_hashes = outcome.content_hashes(tally_file)
    with context.database.write() as connection:
        jobs.complete(connection, lease)
        finish(context, connection, audit, outcome, content_hashes)
        counted_as = "failed" if outcome.error else outcome.verdict or "none"
        jobs.count_finished(connection, counted_as, time.monotonic() - started)
    context.announce_finished(audit.id)
    log.info("audit_finished", audit_id=audit.id, status=outcome.status)


def finish(
    context: Context,
    connection: sa.Connection,
    audit: Row,
    outcome: Outcome,
    content_hashes: dict[str, str | None],
) -> None:
    """Store the outcome, add it to the chain and queue its events.

    The caller must have removed the audit's job in this transaction. Only one transaction can do
    that, so an audit never finishes twice.
    """
    stored = rows_of(connection, audit.project, schema.audits, id=audit.id)
    ending = {name: getattr(outcome, name) for name in ("status", "error", "verdict", "headline")}
    ending["action"] = orjson.loads(outcome.headline or "{}").get("action")
    [row] = stored.update(finished_at=Now(), service_version=__version__, **ending)
    if outcome.result is not None:
        connection.execute(schema.results.insert(), {"audit_id": row.id, "result": outcome.result})
    group_pages.store(connection, schema.group_pages, row, outcome.pages)
    group_pages.store(connection, schema.slice_pages, row, outcome.slice_pages)
    entry = records.finished_entry(row, content_hashes)
    [row] = stored.update(record_hash=chain.append(connection, "audit", row.id, entry))
    if outcome.status != "cancelled":
        event = f"audit.{row.status}", row.finished_at, documents.listed_audit(row)
        webhooks.queue_event(context, connection, row.project, *event, audit_id=row.id)
