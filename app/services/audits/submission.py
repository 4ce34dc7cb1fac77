"""Accept an audit: check and tally its data, then store audit, tally and job together."""

import hashlib
import uuid
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import orjson
import sqlalchemy as sa

from app.config.settings import Settings
from app.services.audits import attempts, policies, refusals, stores
from app.services.context import Context
from app.services.keys import Caller
from app.services.registry import queue
from app.services.runtime import children
from app.storage import audits, idempotency, jobs
from app.storage.schema import Row
from bop_audit.analysis.gains import verdict_methods
from bop_audit.errors import AuditError, Conflict, Invalid, Unavailable, spec_error
from bop_audit.schemas.audit import Input
from bop_audit.schemas.review import Refusal
from bop_audit.schemas.source import Envelope
from bop_audit.schemas.spec import Spec
from bop_audit.schemas.spec_checks import parse_members
from bop_audit.tables.json_text import parse_json, split_request
from bop_audit.tables.parts import Parts
from bop_audit.tables.reading import Reading, read_table
from bop_audit.tables.sources import tally_in
from bop_audit.tally.cleaned import CleanTally
from bop_audit.tally.file import MAGIC, content_hash, encode
from bop_audit.version import __version__

SEND_LESS = (
    "Leave out the columns that the spec does not use. Then send CSV, Parquet with smaller row "
    "groups, or grouped lines with `columns.count`, or reduce the table where it lives with "
    "`bop-audit tally`."
)


@dataclass(frozen=True)
class Upload:
    """A spec and its tables. They must be in a scratch folder, since reading writes beside them."""

    file: Path
    spec: bytes | None  # None where `file` is a JSON request, with any spec in it
    models: dict[str, Path] = field(default_factory=dict)  # predictions to be joined, by role

    @property
    def bound_spec(self) -> Path:
        """Written just before the rows are read, so that even a killed child leaves it behind."""
        return self.file.with_name("bound-spec.json")


@dataclass(frozen=True)
class Submission:
    """Checked data, reduced to what will be stored."""

    spec: Spec
    input: Input
    tally_file: bytes | None  # None until a worker has read `input.source`
    event_id: str | None = None

    @property
    def first_job(self) -> jobs.Kind:
        return "source" if self.tally_file is None else "audit"


@dataclass(frozen=True)
class IdempotencyKey:
    key: str
    fingerprint: str


def accept(
    context: Context, caller: Caller, key: str | None, earlier_use: Row | None, upload: Upload
) -> tuple[str, bool]:
    """Make an audit of an upload. Returns its id, and whether an earlier request had made it.

    `key` is the header Idempotency-Key, and `earlier_use` is what `reserve_key` gave for it.
    """
    settings, project = context.settings, caller.project
    if key and earlier_use:
        once = IdempotencyKey(key, fingerprint(settings, project, upload))
        return replay(earlier_use, once), True
    try:
        tallied = tally_upload(settings, project, upload)
    except AuditError as error:
        if upload.bound_spec.exists():
            spec = orjson.loads(upload.bound_spec.read_bytes())
            if refusal := Refusal.of(spec, error):
                refusals.record_refusal(context, caller, refusal)
        raise
    if key and tallied.event_id not in (None, key):
        detail = "`event_id` and the header `Idempotency-Key` differ: send only one."
        raise spec_error(detail, "/event_id")
    if key := key or tallied.event_id:
        once = IdempotencyKey(key, fingerprint(settings, project, upload))
        return submit(context, caller, tallied, once)
    return submit(context, caller, tallied)


def fingerprint(settings: Settings, project: str, upload: Upload) -> str:
    """What must be the same in two requests under one idempotency key."""
    call = partial(upload_fingerprint, settings, upload)
    return children.run(settings, children.Task(call, project, "Reading this table", SEND_LESS))


def upload_fingerprint(settings: Settings, upload: Upload) -> str:
    with upload.file.open("rb") as opened:
        start = opened.read(len(MAGIC) + 2)
    data = _digest(upload.file)
    # A client that runs again makes its tally again, with other rounding. Keys that were stored
    # with a tally of version 1 go by its bytes.
    is_tally = start.startswith(MAGIC) and start != MAGIC + b"\1\0"
    if is_tally and (tally := tally_in(upload.file, settings)):
        data = content_hash(tally)
    for role, file in sorted(upload.models.items()):
        data = hashlib.sha256(data + role.encode() + _digest(file)).digest()
    return hashlib.sha256(data + (upload.spec or b"")).hexdigest()


def _digest(file: Path) -> bytes:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").digest()


def tally_upload(settings: Settings, project: str, upload: Upload) -> Submission:
    """Check and count the rows, in a child process."""
    call = partial(_tally, settings, project, upload)
    return children.run(settings, children.Task(call, project, "Reading this table", SEND_LESS))


def _tally(settings: Settings, project: str, upload: Upload) -> Submission:
    settings = settings.model_copy(update={"temp_dir": upload.file.parent})
    if upload.spec is None:
        return _tally_json(settings, project, upload)
    spec = _bound(settings, project, parse_json(upload.spec, settings))
    upload.bound_spec.write_bytes(spec.model_dump_json().encode())
    reading = read_rows(settings, spec, Parts(upload.file, **upload.models))
    return Submission(spec, reading.input, encode(reading.tally))


def _tally_json(settings: Settings, project: str, upload: Upload) -> Submission:
    document, data = split_request(upload.file.read_bytes(), settings)
    beside = {name: document.pop(name) for name in Envelope.model_fields if name in document}
    envelope = parse_members(Envelope, beside, "invalid_spec")
    spec = _bound(settings, project, document)
    if envelope.source:
        stores.locate(settings, project, envelope.source.url)
        return Submission(spec, stores.unread(envelope.source.url), None, envelope.event_id)
    upload.bound_spec.write_bytes(spec.model_dump_json().encode())
    reading = replace(read_rows(settings, spec, data), encoding="utf-8")
    return Submission(spec, reading.input, encode(reading.tally), envelope.event_id)


def _bound(settings: Settings, project: str, document: object) -> Spec:
    spec = policies.bind_spec(settings, project, document)
    attempts.require_version(settings, spec)
    return spec


def read_rows(settings: Settings, spec: Spec, source: object) -> Reading:
    reading = read_table(source, spec, settings)
    if settings.policy(spec.policy).require_guarantee:
        policies.check_guarantee(settings, spec, _guaranteed(reading.cleaned, spec))
    return reading


def _guaranteed(tally: CleanTally, spec: Spec) -> list[bool]:
    """What the result will say of its metric and each guard, without computing any bound."""
    if tally.models is None or len(spec.models) < 2:
        return []
    return [method.guaranteed for method in verdict_methods(tally, spec)]


def submit(
    context: Context, caller: Caller, submission: Submission, once: IdempotencyKey | None = None
) -> tuple[str, bool]:
    """The audit's id, and whether an earlier request with the same key had made it."""
    audit_id = str(uuid.uuid4())
    with context.database.write() as connection:
        if once and not idempotency.bind(
            connection, caller.project, once.key, once.fingerprint, audit_id
        ):
            first = idempotency.bound(connection, caller.project, once.key)
            assert first is not None  # a bound key is never removed
            return replay(first, once), True
        if model := submission.spec.model:
            # First, since a registry's worker too locks its job before the count of attempts.
            queue.follow_gate(
                context.settings, connection, caller.project, model.name, model.version
            )
        insert_audit(context, connection, caller, submission, audit_id)
    context.signals.queued(submission.first_job)
    return audit_id, False


def insert_audit(
    context: Context,
    connection: sa.Connection,
    caller: Caller,
    submission: Submission,
    audit_id: str,
) -> None:
    """Add an audit, its tally and its job to the caller's transaction."""
    spec = submission.spec
    attempt = attempts.next_attempt(context.settings, connection, caller.project, spec)
    in_all, own = jobs.unfinished_audits(connection, caller.project)
    if own and in_all >= context.settings.max_queued_jobs:  # others cannot shut a project out
        raise Unavailable(
            "queue_full",
            f"{context.settings.max_queued_jobs} audits are waiting already. Try again shortly; "
            "if this lasts, the operator should add workers.",
        )
    values = {
        "id": audit_id,
        "project": caller.project,
        "submitted_by": caller.name,
        "model_name": spec.model.name if spec.model else None,
        "model_version": spec.model.version if spec.model else None,
        "policy": spec.policy,
        "attempt": attempt,
        "service_version": __version__,
        "spec": spec.model_dump_json(),
        "input": submission.input.model_dump_json(),
    }
    audits.insert(connection, values, submission.tally_file, spec.metadata)
    jobs.enqueue(connection, submission.first_job, audit_id, caller.project)


def reserve_key(context: Context, project: str, key: str) -> Row | None:
    """The key's earlier use if it had one; otherwise it is now reserved for this request."""
    with context.database.write() as connection:
        if idempotency.reserve(connection, project, key, context.settings.lease_seconds):
            return None
        if first := idempotency.bound(connection, project, key):
            return first
    raise Conflict(
        "request_in_flight",
        "A request with this Idempotency-Key is still being read. Send it again in a moment.",
    )


def renew_key(context: Context, project: str, key: str) -> None:
    with context.database.write() as connection:
        idempotency.renew(connection, project, key, context.settings.lease_seconds)


def release_key(context: Context, project: str, key: str) -> None:
    with context.database.write() as connection:
        idempotency.release(connection, project, key)


def replay(first: Row, once: IdempotencyKey) -> str:
    if first.fingerprint != once.fingerprint:
        raise Invalid(
            "idempotency_key_reused",
            "This Idempotency-Key or `event_id` was used with another spec or other data. Use a "
            "new one for a new audit.",
        )
    return str(first.audit_id)
