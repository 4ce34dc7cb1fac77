"""Find, list, close and erase a project's monitors."""

import re
from functools import partial
from typing import Any

import sqlalchemy as sa

from app.queries import MonitorQuery, PageQuery
from app.services import documents, paging, webhooks
from app.services.context import Context
from app.services.keys import Caller
from app.services.monitors import records
from app.storage import monitors
from app.storage.database import now
from app.storage.schema import Row
from bop_audit.errors import Invalid, NotFound

# Such a name needs no quoting in a path, a header or a sentence.
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._:@+=-]{0,127}")


def check_name(name: str, what: str) -> None:
    if not _NAME.fullmatch(name):
        raise Invalid(
            "invalid_name",
            f"A {what} must start with a letter or digit, and have at most 128 of A-Z, a-z, 0-9 "
            "and . _ : @ + = -",
        )


def require(connection: sa.Connection, project: str, name: str, *, with_state: bool = False) -> Row:
    row = None
    if _NAME.fullmatch(name):
        row = monitors.find(connection, project, name, with_state=with_state)
    if row is None:
        raise NotFound(
            "monitor_not_found",
            "Your project has no monitor of this name: open it with PUT /v1/monitors/NAME, or see "
            "GET /v1/monitors.",
        )
    return row


def require_kept(
    connection: sa.Connection, project: str, name: str, *, with_state: bool = False
) -> Row:
    row = require(connection, project, name, with_state=with_state)
    if row.erased_at is not None:
        raise NotFound(
            "monitor_erased", "This monitor's batches were erased. Only its record remains."
        )
    return row


def change(connection: sa.Connection, monitor: Row, **values: Any) -> Row:
    """Change a monitor that this transaction has locked."""
    row = monitors.update(connection, monitor.project, monitor.name, **values)
    assert row is not None  # a monitor is never deleted
    return row


def get_monitor(context: Context, project: str, name: str) -> Row:
    with context.database.read() as connection:
        return require(connection, project, name)


def get_kept(context: Context, project: str, name: str) -> Row:
    with context.database.read() as connection:
        return require_kept(connection, project, name)


def list_monitors(context: Context, project: str, query: MonitorQuery) -> dict[str, Any]:
    with context.database.read() as connection:
        find = partial(monitors.find, connection, project)
        last = paging.last_row(query, find)
        rows = monitors.newest(
            connection,
            project,
            model_name=query.model,
            verdict=query.verdict,
            older_than=last,
            limit=query.limit + 1,
        )
    return paging.page(rows, query, documents.monitor, "name")


def list_batches(context: Context, project: str, name: str, query: PageQuery) -> dict[str, Any]:
    with context.database.snapshot() as connection:
        monitor = require_kept(connection, project, name)
        last = min(paging.position(query) or monitor.batches, monitor.batches)
        rows = monitors.batches(connection, project, monitor.id, last=last, limit=query.limit)
    following = last - query.limit
    return {
        "items": [documents.batch(row) for row in rows],
        "next_cursor": str(following) if following > 0 else None,
    }


def close_monitor(context: Context, caller: Caller, name: str) -> Row:
    with context.database.write() as connection:
        monitors.lock(connection, caller.project, name)
        row = require_kept(connection, caller.project, name)
        if row.closed_at is not None:
            return row
        at = now(connection)
        record_hash = records.append(connection, row.id, "closed", at, by=caller.name)
        return change(connection, row, closed_at=at, record_hash=record_hash)


def erase_monitor(context: Context, caller: Caller, name: str) -> None:
    with context.database.write() as connection:
        monitors.lock(connection, caller.project, name)
        row = require(connection, caller.project, name)
        if row.erased_at is not None:
            return
        monitors.delete_batches(connection, caller.project, row.id)
        webhooks.forget_events(connection, caller.project, monitor=name)
        at = now(connection)
        record_hash = records.append(connection, row.id, "erased", at, by=caller.name)
        erased = dict.fromkeys(("verdict", "standing", "state"))
        change(connection, row, erased_at=at, record_hash=record_hash, **erased)
