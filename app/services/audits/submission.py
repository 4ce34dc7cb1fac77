"""Accept an audit: check and tally its data, then store audit, tally and job together."""

import hashlib
import uuid
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import orjson
import sqlalchemy as sa

from app.config.settings import Settings
from app.config.store import Store
from app.services.audits import attempts, idempotency, policies, records
from app.services.context import Context
from app.services.keys import Caller
from app.services.registry import queue
from app.services.runtime import children
from app.storage import audits, jobs, schema
from app.storage.database import Now
from app.storage.rows import insert
from bop_audit.analysis.gains import verdict_methods
from bop_audit.errors import AuditError, Unavailable, spec_error
from bop_audit.schemas.audit import Input, SourceObject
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

READING = children.Activity(
    "Reading this table",
    "Leave out the columns that the spec does not use. Then send CSV, Parquet with smaller row "
    "groups, or grouped lines with `columns.count`, or reduce the table where it lives with "
    "`bop-audit tally`.",
)


@dataclass(frozen=True)
class Upload:
    """A spec and its tables. They must be in a scratch folder, since reading writes beside them."""

    file: Path
    spec: bytes | None  # None where `file` is a JSON request, with any spec in it
    models: dict[str, Path] = field(default_factory=dict)  # predictions to be joined, by role
    fields: dict[str, list[str]] = field(default_factory=dict)  # of a page's form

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


def accept(context: Context, caller: Caller, key: str | None, upload: Upload) -> tuple[str, bool]:
    """Make an audit of an upload. Returns its id, and whether an earlier request had made it.

    `key` is the header Idempotency-Key.
    """
    settings, project = context.settings, caller.project
    fingerprint = partial(
        children.run, settings, project, READING, upload_fingerprint, settings, upload
    )
    if key and (earlier := idempotency.earlier_use(context, project, key)):
        return idempotency.replay(earlier, fingerprint()), True
    try:
        submission = tally_upload(settings, project, upload)
    except AuditError as error:
        spec = upload.bound_spec.exists() and orjson.loads(upload.bound_spec.read_bytes())
        if spec and (refusal := Refusal.of(spec, error)):
            record_refusal(context, caller, refusal)
        raise
    if key and submission.event_id not in (None, key):
        detail = "`event_id` and the header `Idempotency-Key` differ: send only one."
        raise spec_error(detail, "/event_id")
    key, audit_id = key or submission.event_id, str(uuid.uuid4())
    content = fingerprint() if key else ""
    with context.database.write() as connection:
        if key and (earlier := idempotency.bind(connection, project, key, content, audit_id)):
            return idempotency.replay(earlier, content), True
        if model := submission.spec.model:
            # First, since a registry's worker too locks its job before the count of attempts.
            queue.follow_gate(settings, connection, project, model.name, model.version)
        insert_audit(settings, connection, caller, submission, audit_id)
    context.audit_queued.release()
    return audit_id, False


def tally_upload(settings: Settings, project: str, upload: Upload) -> Submission:
    """Check and count the rows, in a child process."""
    return children.run(settings, project, READING, _tally, settings, project, upload)


def upload_fingerprint(settings: Settings, upload: Upload) -> str:
    """What must be the same in two requests under one idempotency key."""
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
        locate(settings, project, envelope.source.url)
        return Submission(spec, unread(envelope.source.url), None, envelope.event_id)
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


def insert_audit(
    settings: Settings,
    connection: sa.Connection,
    caller: Caller,
    submission: Submission,
    audit_id: str,
) -> None:
    """Add an audit, its tally and its job to the caller's transaction."""
    digest = submission.spec.model.digest if submission.spec.model else None
    if digest is None and settings.policy(submission.spec.policy).require_digest:
        detail = "This policy needs `model.digest`. `--model-file` and `model_digest` compute it."
        raise spec_error(detail, "/model/digest", "digest_required")
    record = attempts.new_record(settings, connection, schema.audits, caller, submission.spec)
    in_all, own = jobs.unfinished_audits(connection, caller.project)
    if own and in_all >= settings.max_queued_jobs:  # others cannot shut a project out
        raise Unavailable(
            "queue_full",
            f"{settings.max_queued_jobs} audits are waiting already. Try again shortly; "
            "if this lasts, the operator should add workers.",
        )
    record |= {"id": audit_id, "status": "queued", "input": submission.input.model_dump_json()}
    record["model_digest"] = digest
    insert(connection, schema.audits, created_at=Now(), service_version=__version__, **record)
    if digests := audits.pair_digests(submission.spec.metadata):
        pairs = [{"audit_id": audit_id, "digest": digest} for digest in digests]
        connection.execute(schema.metadata_pairs.insert(), pairs)
    if submission.tally_file is None:
        jobs.enqueue(connection, "source", audit_id, caller.project)
    else:
        insert(connection, schema.tallies, audit_id=audit_id, file=submission.tally_file)
        jobs.enqueue(connection, "audit", audit_id, caller.project)


def record_refusal(context: Context, caller: Caller, refusal: Refusal) -> None:
    """A refused submission leaves no audit, but the gate must not trust the one before it.

    So it is noted on the version's latest audit under that policy, which a later audit supersedes.
    """
    version = caller.project, refusal.model, refusal.model_version
    with context.database.write() as connection:
        audit = audits.last_attempt(connection, *version, refusal.policy)
        if audit is not None and audit.later_refusal is None:
            records.annotate(connection, [audit], "later_refusal", refusal.code, caller.name)
            queue.follow_gate(context.settings, connection, *version)


def locate(settings: Settings, project: str, url: str) -> tuple[Store, str]:
    """The store with the longest prefix that fits, and the object's path in it."""
    allowed = [store for store in settings.stores.values() if project in store.projects]
    for store in sorted(allowed, key=lambda store: len(store.url), reverse=True):
        if path := store.path_of(url):
            return store, path
    fix = (
        f"Name one object under {sorted(store.url for store in allowed)}, with no `..`, `//`, `?` "
        "or `#` in its path"
        if allowed
        else "The operator adds a store for it under [stores.NAME]"
    )
    detail = f"This project may not read that URL. {fix}."
    raise spec_error(detail, "/source/url", "source_not_allowed")


def unread(url: str, etag: str | None = None) -> Input:
    """An audit's `input` while nothing is known of its table."""
    unknown = dict.fromkeys(Input.model_fields)
    source = SourceObject(url=url, etag=etag)
    return Input.model_validate(unknown | {"format": "unread", "source": source})
