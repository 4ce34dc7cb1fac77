"""Count a batch exactly once.

The next state is computed in a child process, with no transaction open. It is committed with its
batch, chain entry and events only if no other batch came first; otherwise it is computed again.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakValueDictionary

import orjson
import sqlalchemy as sa

from app.config.settings import Settings
from app.services import documents, webhooks
from app.services.audits.submission import READING, Upload, upload_fingerprint
from app.services.context import Context
from app.services.keys import Caller
from app.services.monitors import computing, records, stored
from app.services.monitors.computing import Computed
from app.services.runtime import children
from app.services.runtime.logs import log
from app.services.runtime.slots import CHECK_SECONDS, raise_if_stopped
from app.storage import schema
from app.storage.database import now
from app.storage.rows import insert
from app.storage.schema import Row
from bop_audit.errors import Conflict, Invalid, Unavailable, data_error, spec_error
from bop_audit.monitors.refusals import with_rows
from bop_audit.monitors.steps import BROKEN_PROMISES
from bop_audit.schemas.monitor import MonitorTerms
from bop_audit.tables import duplicates
from bop_audit.tables.json_text import split_request
from bop_audit.tables.parts import Parts
from bop_audit.tables.reading import count_monitor_batch
from bop_audit.tally.file import decode, encode
from bop_audit.tally.raw import narrowed

_MOST_TRIES = 20
_ADDING = children.Activity("Adding this batch", "Use fewer groups.")
_locks: WeakValueDictionary[str, threading.Semaphore] = WeakValueDictionary()
_creating_a_lock = threading.Lock()


@dataclass(frozen=True)
class _Sent:
    caller: Caller
    batch_id: str
    upload: Upload
    tally_file: bytes
    fingerprints: list[str]  # a stored batch with one of these is the same; the first is stored


def add_batch(
    context: Context, caller: Caller, name: str, batch_id: str, upload: Upload
) -> tuple[Row, bool]:
    """The monitor, and whether this request added the batch."""
    project = caller.project
    with context.database.snapshot() as connection:
        monitor = stored.require_kept(connection, project, name)
        namesake = stored.counted_batches(connection, monitor).where(batch=batch_id)
        earlier = namesake.scalar(schema.monitor_batches.c.tally)
    settings = context.settings.model_copy(update={"temp_dir": upload.file.parent})
    terms = computing.terms_of(monitor)
    tally_file, fingerprints, is_retry = children.run(
        context.settings, project, READING, _count, settings, terms, upload, earlier
    )
    if is_retry:
        return monitor, False
    sent = _Sent(caller, batch_id, upload, tally_file, fingerprints)
    with _locked(monitor.id):
        for _ in range(_MOST_TRIES):
            with context.database.snapshot() as connection:
                monitor = stored.require_kept(connection, project, name, "state")
                if _is_counted(connection, monitor, sent):
                    return monitor, False
            step = settings, terms, monitor.attempt, monitor.state, sent
            computed = children.run(context.settings, project, _ADDING, _advance, *step)
            if after := _commit(context, monitor, sent, computed):
                if computed.refusal:
                    raise computed.refusal
                return after, True
    raise Unavailable(
        "monitor_busy", "Other batches kept reaching this monitor first. Send this one again."
    )


@contextmanager
def _locked(monitor_id: str) -> Iterator[None]:
    """Within one process, batches wait for each other, so that none is computed in vain."""
    with _creating_a_lock:
        lock = _locks.setdefault(monitor_id, threading.Semaphore())
    while not lock.acquire(timeout=5 * CHECK_SECONDS):
        raise_if_stopped()
    try:
        yield
    finally:
        lock.release()


def _is_counted(connection: sa.Connection, monitor: Row, sent: _Sent) -> bool:
    """Whether the request is a retry. It raises if the batch can never be counted."""
    is_twin = schema.monitor_batches.c.fingerprint.in_(sent.fingerprints)
    twin = stored.steps_of(connection, monitor).where(is_twin).first()
    if twin and twin.number is None:
        doubts = orjson.loads(monitor.standing)["doubts"]
        code = next(each["code"] for each in doubts if each["code"] in BROKEN_PROMISES)
        raise data_error(
            code,
            f"This data was refused before, as the batch {twin.batch}, for a row beyond "
            f"`{BROKEN_PROMISES[code]}`. The monitor keeps that doubt: open a new one to go on.",
        )
    if twin and twin.batch == sent.batch_id:
        return True
    if stored.counted_batches(connection, monitor).where(batch=sent.batch_id).first():
        raise Conflict(
            "batch_id_reused",
            "A batch with this id and other data was counted already, and cannot be changed. "
            "Send new cases under a new id.",
        )
    if twin:
        raise Conflict(
            "duplicate_batch",
            f"The same data was counted already, as the batch {twin.batch}. If these are other "
            "cases that happen to be equal, send them together with the next batch.",
        )
    if monitor.closed_at is not None:
        raise Conflict("monitor_closed", "This monitor is closed. Open a new one to go on.")
    return False


def _source(settings: Settings, upload: Upload) -> object:
    if upload.spec is not None:
        return Parts(upload.file, **upload.models)
    wrong_form = spec_error(
        'The body must be a JSON object with `data` alone, such as {"data": {"sex": ["F"], ...}}, '
        "since the spec is the monitor's.",
        "",
    )
    try:
        others, data = split_request(upload.file.read_bytes(), settings)
    except Invalid as error:  # an audit's words would ask for a spec
        raise (wrong_form if error.code == wrong_form.code else error) from None
    if others:
        raise wrong_form
    return data


def _count(
    settings: Settings, terms: MonitorTerms, upload: Upload, namesake: bytes | None
) -> tuple[bytes, list[str], bool]:
    """The batch's tally and fingerprints, and whether the stored tally of its id has these rows."""
    tally = count_monitor_batch(_source(settings, upload), terms.spec, settings)
    content = duplicates.fingerprint(tally)
    # Small batches often have equal counts by chance, so only their bytes can show a repeat.
    fingerprints = [content.hex()] if tally.rows > duplicates.FEW_ROWS else []
    fingerprints.append(upload_fingerprint(settings, upload))
    earlier = None if namesake is None else narrowed(decode(namesake), tally.shape)
    is_retry = earlier is not None and duplicates.fingerprint(earlier) == content
    return encode(tally), fingerprints, is_retry


def _advance(
    settings: Settings, terms: MonitorTerms, attempt: int, state: bytes, sent: _Sent
) -> Computed:
    def naming_rows(refusal: Invalid) -> Invalid:
        return with_rows(refusal, _source(settings, sent.upload), terms.spec, settings)

    try:
        computed = computing.advance(
            terms, attempt, state, sent.batch_id, sent.tally_file, settings
        )
    except Invalid as error:
        raise naming_rows(error) from None
    return replace(computed, refusal=computed.refusal and naming_rows(computed.refusal))


def _commit(context: Context, before: Row, sent: _Sent, computed: Computed) -> Row | None:
    """The monitor after the step, or None if it has changed since the step was computed."""
    batch: dict[str, Any] = {
        "monitor_id": before.id,
        "step": before.steps + 1,
        "number": None if computed.refusal else computed.batches,
        "batch": sent.batch_id,
        "fingerprint": sent.fingerprints[0],
        "submitted_by": sent.caller.name,
        "outcome": computed.outcome,
        "point": computed.point,
        "tally": sent.tally_file,
    }
    # Hashing a large state is slow, so it is done before the transaction takes any lock.
    hashes = {"batch": records.batch_hash(batch), "standing": records.standing_hash(computed)}
    with context.database.write() as connection:
        stored.lock(connection, before.project, before.name)
        current = stored.require(connection, before.project, before.name)
        if current.record_hash != before.record_hash:  # a batch, closing and erasure each change it
            return None
        at = now(connection)
        link = records.append(
            connection, before.id, "batch", at, batches=computed.batches, **hashes
        )
        insert(connection, schema.monitor_batches, created_at=at, record_hash=link, **batch)
        changes = {"updated_at": at, "steps": batch["step"], "record_hash": link}
        after = stored.change(connection, before, **changes, **computed.columns)
        _queue_events(context, connection, before, after, sent.batch_id)
    log.info("batch_recorded", monitor_id=after.id, step=after.steps, verdict=after.verdict)
    return after


def _queue_events(
    context: Context, connection: sa.Connection, before: Row, after: Row, batch_id: str
) -> None:
    monitor = documents.monitor(after)
    happened = {
        "monitor.alarm": monitor["alarm"] and not orjson.loads(before.standing)["alarm"],
        "monitor.promise_broken": after.batches == before.batches,
        "monitor.verdict_changed": after.verdict != before.verdict,
    }
    data = {name: value for name, value in monitor.items() if name not in ("spec", "groups")}
    data |= {"batch": batch_id, "previous_verdict": before.verdict}
    for name in filter(happened.get, happened):
        event = name, after.updated_at, data
        webhooks.queue_event(context, connection, after.project, *event, monitor=after.name)
