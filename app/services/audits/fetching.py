"""Run the job that reads an audit's source, and then hands the audit on to be computed."""

import time
from dataclasses import dataclass
from pathlib import Path

from app.config.settings import Settings
from app.config.store import Store
from app.integrations import object_stores
from app.services.audits import execution, submission
from app.services.audits.submission import READING, read_rows
from app.services.context import Context
from app.services.runtime import children, leases
from app.services.runtime.logs import log
from app.services.runtime.scratch import scratch_folder
from app.storage import jobs, schema
from app.storage.database import now
from app.storage.jobs import Lease
from app.storage.rows import insert, rows_of
from app.storage.schema import Row
from bop_audit.errors import AuditError, Unavailable
from bop_audit.schemas.audit import Input, SourceObject
from bop_audit.schemas.spec import Spec
from bop_audit.tables.parts import Parts
from bop_audit.tally.file import encode

_LONGEST_PAUSE_SECONDS = 60


@dataclass(frozen=True)
class _Read:
    input: Input
    tally_file: bytes | None = None
    refusal: AuditError | None = None


def read_source(context: Context, lease: Lease) -> None:
    started, settings = time.monotonic(), context.settings
    audit, _ = execution.leased_audit(context, lease)
    source = Input.model_validate_json(audit.input).source
    assert source is not None
    try:
        store, path = submission.locate(settings, audit.project, source.url)  # settings may change
        with scratch_folder(settings) as folder:
            arguments = settings, store, path, audit.spec, folder
            read = children.run(settings, audit.project, READING, _read, *arguments)
    except children.Killed:
        raise  # it counts as a try, since the table may be what exhausts the machine
    except AuditError as error:
        may_pass = isinstance(error, Unavailable) or error.code == object_stores.NOT_FOUND
        if may_pass and _postponed(context, lease, audit, store, error):
            return
        read = _Read(submission.unread(source.url), refusal=error)
    with leases.holding(context, lease) as connection:
        stored = rows_of(connection, audit.project, schema.audits, id=audit.id)
        stored.update(input=read.input.model_dump_json())
        if read.refusal is None:
            insert(connection, schema.tallies, audit_id=audit.id, file=read.tally_file)
            jobs.complete(connection, lease)
            jobs.enqueue(connection, "audit", audit.id, audit.project)
    if read.refusal:
        execution.commit(context, lease, audit, execution.failure(read.refusal), None, started)
    else:
        context.audit_queued.release()


def _read(settings: Settings, store: Store, path: str, spec: str, folder: Path) -> _Read:
    settings, url = settings.model_copy(update={"temp_dir": folder}), store.url + path
    etag = object_stores.download(settings, store, path, folder / "file")
    try:
        reading = read_rows(settings, Spec.model_validate_json(spec), Parts(folder / "file"))
    except Unavailable:
        raise
    except AuditError as error:
        return _Read(submission.unread(url, etag), refusal=error)
    source = SourceObject(url=url, etag=etag)
    return _Read(reading.input.model_copy(update={"source": source}), encode(reading.tally))


def _postponed(context: Context, lease: Lease, audit: Row, store: Store, error: AuditError) -> bool:
    """Leave the job for later, unless the store or the object has been awaited for too long."""
    log.warning("source_delayed", exc_info=error, detail=error.detail)  # it quotes no user's text
    is_outage = isinstance(error, Unavailable)
    with context.database.write() as connection:
        waited = (now(connection) - audit.created_at) / 1000
        # After a long wait in the queue, one failure is not yet an outage that has lasted.
        if is_outage and waited > store.give_up_seconds and lease.attempt > 1:
            return False
        if not is_outage and waited >= store.upload_wait_seconds:
            return False
        pause = min(max(waited / 2, context.settings.poll_seconds), _LONGEST_PAUSE_SECONDS)
        jobs.postpone(connection, lease, pause, leased=False, tries=lease.tries - 1)
    return True
