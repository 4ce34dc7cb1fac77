"""Accept an audit: check and tally its data, then store audit, tally and job together."""

import hashlib
import uuid
from dataclasses import dataclass, replace
from pathlib import Path

import sqlalchemy as sa

from app.config import Settings
from app.services.audits import attempts, policies
from app.services.context import Context
from app.services.keys import Caller
from app.storage import audits, idempotency, jobs
from app.storage.schema import Row
from bop_audit.analysis.gains import is_guaranteed
from bop_audit.errors import Conflict, Invalid, Unavailable
from bop_audit.schemas.audit import Input
from bop_audit.schemas.spec import Spec
from bop_audit.tables.formats.json_text import split_request
from bop_audit.tables.reading import Reading, read_table, tally_in
from bop_audit.tally.file import MAGIC, content_hash, encode
from bop_audit.version import __version__


@dataclass(frozen=True)
class Submission:
    """Checked data, reduced to what will be stored."""

    spec: Spec
    input: Input
    tally_file: bytes


@dataclass(frozen=True)
class IdempotencyKey:
    key: str
    fingerprint: str


def fingerprint(settings: Settings, file: Path, spec: bytes | None) -> str:
    """What must be the same in two requests under one idempotency key."""
    with file.open("rb") as opened:
        start = opened.read(len(MAGIC) + 2)
        opened.seek(0)
        data = hashlib.file_digest(opened, "sha256").digest()
    # A client that runs again makes its tally again, with other rounding. Keys that were stored
    # with a tally of version 1 go by its bytes.
    is_tally = start.startswith(MAGIC) and start != MAGIC + b"\1\0"
    if is_tally and (tally := tally_in(file, settings)):
        data = content_hash(tally)
    return hashlib.sha256(data + (spec or b"")).hexdigest()


def tally_upload(settings: Settings, project: str, document: object, file: Path) -> Submission:
    """`file` must be in a scratch folder: what reading it writes goes beside it."""
    in_scratch = settings.model_copy(update={"temp_dir": file.parent})
    spec, reading = _read(in_scratch, project, document, file)
    return Submission(spec, reading.input, encode(reading.tally))


def tally_json(settings: Settings, project: str, body: bytes) -> Submission:
    document, data = split_request(body, settings)
    spec, reading = _read(settings, project, document, data)
    return Submission(spec, replace(reading, encoding="utf-8").input, encode(reading.tally))


def _read(
    settings: Settings, project: str, document: object, source: object
) -> tuple[Spec, Reading]:
    spec = policies.bind_spec(settings, project, document)
    attempts.require_version(settings, spec)
    reading = read_table(source, spec, settings)
    if settings.policy(spec.policy).require_guarantee and not is_guaranteed(reading.cleaned, spec):
        raise policies.guarantee_missing(spec)
    return spec, reading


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
        insert_audit(context, connection, caller, submission, audit_id)
    context.signals.queued("audit")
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
    if jobs.depth(connection, "audit") >= context.settings.max_queued_jobs:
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
    audits.insert(connection, values, submission.tally_file)
    jobs.enqueue(connection, "audit", audit_id)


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
            "This Idempotency-Key was used with another spec or other data. Use a new key for a "
            "new audit.",
        )
    return str(first.audit_id)
