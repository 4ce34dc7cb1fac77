"""Find, list, cancel and erase a project's audits."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import orjson
import sqlalchemy as sa

from app.queries import AuditQuery, GroupQuery, PageQuery
from app.services import documents, paging, webhooks
from app.services.audits import records
from app.services.audits.execution import finish
from app.services.audits.records import Outcome
from app.services.context import Context
from app.services.keys import Caller
from app.services.paging import Document
from app.services.registry import queue
from app.storage import audits, chain, group_pages, jobs, schema
from app.storage.rows import rows_of
from app.storage.schema import Row
from bop_audit.errors import Conflict, NotFound
from bop_audit.schemas.audit import UNFINISHED


def require_audit(
    connection: sa.Connection, project: str, audit_id: str, *, with_result: bool = False
) -> Row:
    found = rows_of(connection, project, schema.audits, id=audit_id)
    row = (found.with_columns(*audits.WHOLE) if with_result else found).first()
    if row is None:
        raise NotFound(
            "audit_not_found", "Your project has no audit with this id: see GET /v1/audits."
        )
    return row


def erased_error() -> NotFound:
    return NotFound(
        "audit_erased", "This audit's tally and result were erased. Only its record remains."
    )


def get_audit(context: Context, project: str, audit_id: str) -> Row:
    with context.database.read() as connection:
        return require_audit(connection, project, audit_id, with_result=True)


def get_succeeded(context: Context, project: str, audit_id: str) -> Row:
    row = get_audit(context, project, audit_id)
    if row.erased_at is not None:
        raise erased_error()
    if row.status != "succeeded":
        waiting = row.status in UNFINISHED
        fix = "Wait for it with `Prefer: wait=60` on the audit" if waiting else "Submit it again"
        raise Conflict("no_result", f"This audit's status is `{row.status}`. {fix}.")
    return row


def list_audits(
    context: Context, project: str, query: AuditQuery, metadata: Mapping[str, str]
) -> Document:
    conditions, created_at = audits.has_metadata(metadata), schema.audits.c.created_at
    if after := query.created_after:
        conditions.append(created_at > math.floor(documents.to_milliseconds(after)))
    if before := query.created_before:
        conditions.append(created_at < math.ceil(documents.to_milliseconds(before)))
    if query.review:
        needed = {name: max(p.approvals_needed, 1) for name, p in context.settings.policies.items()}
        conditions += audits.awaits_review(needed)
    filters, order = query.filters(model="model_name"), ("created_at", "serial")
    with context.database.read() as connection:
        rows = rows_of(connection, project, schema.audits).with_columns(audits.LATEST_REVIEW)
        return paging.newest(
            rows, query, documents.listed_audit, *conditions, order=order, **filters
        )


def list_models(context: Context, project: str, query: PageQuery) -> dict[str, Any]:
    with context.database.read() as connection:
        last = paging.last_row(rows_of(connection, project, schema.audits), query)
        after = last.model_name if last else None
        rows = audits.latest_of_models(connection, project, limit=query.limit + 1, after=after)
    return paging.page(rows, query, _model)


def _model(row: Row) -> dict[str, Any]:
    latest = documents.listed_audit(row)
    return {"name": row.model_name, "audits": row.audits, "latest_audit": latest}


def _stored_groups(
    context: Context, table: sa.Table, audit: Row, finding: str | None = None, start: int = 0
) -> Iterator[tuple[int, bytes]]:
    def next_page(finding: str, position: int) -> group_pages.Page | None:
        reaching_it = table.c.finding == finding, table.c.last_position >= position
        # Each page takes its own connection, so that a slow reader does not keep one busy.
        with context.database.read() as connection:
            pages = group_pages.read(connection, table, audit, *reaching_it, limit=1)
            # If the audit is erased while it is read, the list must fail and not just end early.
            if not pages and require_audit(connection, audit.project, audit.id).erased_at:
                raise erased_error()
        return pages[0] if pages else None

    return group_pages.unpack(next_page, [finding] if finding else group_pages.FINDINGS, start)


def all_groups(context: Context, audit: Row) -> Iterator[bytes]:
    return (group for _, group in _stored_groups(context, schema.group_pages, audit))


def list_groups(context: Context, project: str, audit_id: str, query: GroupQuery) -> Document:
    audit, start = get_succeeded(context, project, audit_id), paging.position(query)
    groups = _stored_groups(context, schema.group_pages, audit, query.finding, start)
    return _page(groups, query.limit)


def list_slices(context: Context, project: str, audit_id: str, query: GroupQuery) -> dict[str, Any]:
    """The first slices are in the result, and only the rest in pages."""
    audit, start = get_succeeded(context, project, audit_id), paging.position(query)
    section = orjson.loads(audit.result).get("slices")
    first = [
        (position, orjson.dumps(each))
        for position, each in enumerate(section["items"] if section else [])
        if position >= start and query.finding in (None, each["finding"])
    ]
    rest = _stored_groups(context, schema.slice_pages, audit, query.finding, start)
    return _page(itertools.chain(first, rest), query.limit)


def _page(lines: Iterator[tuple[int, bytes]], limit: int) -> dict[str, Any]:
    fetched = list(itertools.islice(lines, limit + 1))
    return {
        "items": [orjson.Fragment(line) for _, line in fetched[:limit]],
        "next_cursor": str(fetched[-1][0]) if len(fetched) > limit else None,
    }


def get_tally_file(context: Context, project: str, audit_id: str) -> bytes:
    with context.database.read() as connection:
        audit = require_audit(connection, project, audit_id)
        tally_file = audits.tally_file(connection, audit)
    if audit.erased_at is not None:
        raise erased_error()
    if tally_file is None:
        raise Conflict("no_tally", "This audit has no tally, since its `source` has not been read.")
    return tally_file


def cancel_audit(context: Context, project: str, audit_id: str) -> Row:
    with context.database.write() as connection:
        audit = require_audit(connection, project, audit_id)
        if any(jobs.withdraw(connection, kind, audit) for kind in jobs.OF_AN_AUDIT):
            outcome = Outcome("cancelled")
            content = outcome.content_hashes(audits.tally_file(connection, audit))
            finish(context, connection, audit, outcome, content)
        row = require_audit(connection, project, audit_id, with_result=True)
    if row.status != "cancelled":
        raise Conflict(
            "already_finished",
            f"This audit has {row.status}, and a finished audit never changes. An admin key can "
            "erase it with DELETE.",
        )
    context.announce_finished(audit_id)
    return row


def erase_audit(context: Context, caller: Caller, audit_id: str) -> None:
    with context.database.write() as connection:
        if require_audit(connection, caller.project, audit_id).status in UNFINISHED:
            raise Conflict("not_finished", "This audit has not finished. Cancel it, then erase it.")
        for row in audits.erase(connection, caller.project, audit_id):
            webhooks.forget_events(connection, caller.project, audit_id=audit_id)
            chain.append(connection, "audit", audit_id, records.erased_entry(row, caller.name))
            version = row.project, audits.current_name(row), row.model_version
            queue.follow_gate(context.settings, connection, *version)
