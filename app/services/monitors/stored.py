"""Open, find, list, close and erase a project's monitors."""

import re
import uuid
from typing import Any

import orjson
import sqlalchemy as sa
from pydantic import ValidationError

from app.config.settings import Settings
from app.queries import MonitorQuery, PageQuery
from app.services import documents, paging, webhooks
from app.services.audits import attempts, policies
from app.services.context import Context
from app.services.keys import Caller
from app.services.monitors import computing, records
from app.services.paging import Document
from app.storage.database import Lock, hold, now
from app.storage.rows import Rows, insert, rows_of
from app.storage.schema import Row, monitor_batches, monitors
from bop_audit.errors import Conflict, Invalid, NotFound, spec_error
from bop_audit.monitors.terms import check_terms
from bop_audit.schemas.monitor import DEFAULT_HORIZON, MonitorTerms
from bop_audit.tables.shaping import checked_shape

# Such a name needs no quoting in a path, a header or a sentence.
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._:@+=-]{0,127}")


def check_name(name: str, what: str) -> None:
    if not _NAME.fullmatch(name):
        raise Invalid(
            "invalid_name",
            f"A {what} must start with a letter or digit, and have at most 128 of A-Z, a-z, 0-9 "
            "and . _ : @ + = -",
        )


def require(connection: sa.Connection, project: str, name: str, *binary_columns: str) -> Row:
    row = rows_of(connection, project, monitors, name=name).with_columns(*binary_columns).first()
    if row is None:
        raise NotFound(
            "monitor_not_found",
            "Your project has no monitor of this name: open it with PUT /v1/monitors/NAME, or see "
            "GET /v1/monitors.",
        )
    return row


def require_kept(connection: sa.Connection, project: str, name: str, *binary_columns: str) -> Row:
    row = require(connection, project, name, *binary_columns)
    if row.erased_at is not None:
        raise NotFound(
            "monitor_erased", "This monitor's batches were erased. Only its record remains."
        )
    return row


def change(connection: sa.Connection, monitor: Row, **values: Any) -> Row:
    """Change a monitor that this transaction has locked."""
    return rows_of(connection, monitor.project, monitors, id=monitor.id).update(**values)[0]


def lock(connection: sa.Connection, project: str, name: str) -> None:
    """No other transaction makes or changes this monitor until this one has ended."""
    hold(connection, Lock.MONITOR, orjson.dumps([project, name]))


def steps_of(connection: sa.Connection, monitor: Row) -> Rows:
    """The batches that were counted, and those that were refused and left a doubt."""
    return rows_of(connection, monitor.project, monitor_batches, monitor_id=monitor.id)


def counted_batches(connection: sa.Connection, monitor: Row) -> Rows:
    return steps_of(connection, monitor).where(monitor_batches.c.number.is_not(None))


def get_monitor(context: Context, project: str, name: str) -> Row:
    with context.database.read() as connection:
        return require(connection, project, name)


def get_kept(context: Context, project: str, name: str) -> Row:
    with context.database.read() as connection:
        return require_kept(connection, project, name)


def list_monitors(context: Context, project: str, query: MonitorQuery) -> Document:
    with context.database.read() as connection:
        rows, filters = rows_of(connection, project, monitors), query.filters(model="model_name")
        return paging.newest(rows, query, documents.monitor, key="name", **filters)


def list_batches(context: Context, project: str, name: str, query: PageQuery) -> Document:
    with context.database.snapshot() as connection:
        rows = counted_batches(connection, require_kept(connection, project, name))
        return paging.newest(rows, query, documents.batch, order=["number"], key="batch")


def close_monitor(context: Context, caller: Caller, name: str) -> Row:
    with context.database.write() as connection:
        lock(connection, caller.project, name)
        row = require_kept(connection, caller.project, name)
        if row.closed_at is not None:
            return row
        at = now(connection)
        record_hash = records.append(connection, row.id, "closed", at, by=caller.name)
        return change(connection, row, closed_at=at, record_hash=record_hash)


def erase_monitor(context: Context, caller: Caller, name: str) -> None:
    with context.database.write() as connection:
        lock(connection, caller.project, name)
        row = require(connection, caller.project, name)
        if row.erased_at is not None:
            return
        steps_of(connection, row).delete()
        webhooks.forget_events(connection, caller.project, monitor=name)
        at = now(connection)
        record_hash = records.append(connection, row.id, "erased", at, by=caller.name)
        erased = dict.fromkeys(("verdict", "standing", "state"))
        change(connection, row, erased_at=at, record_hash=record_hash, **erased)


def open_monitor(context: Context, caller: Caller, name: str, body: object) -> tuple[Row, bool]:
    """The monitor, and whether this request made it."""
    check_name(name, "monitor's name")
    settings, project = context.settings, caller.project
    terms = _bound_terms(settings, project, body)
    with context.database.write() as connection:
        lock(connection, project, name)
        if earlier := rows_of(connection, project, monitors, name=name).first():
            _require_same(earlier, terms)
            return earlier, False
        record = attempts.new_record(settings, connection, monitors, caller, terms.spec)
        first, at = computing.start(terms, record["attempt"]), now(connection)
        record |= {"id": str(uuid.uuid4()), "name": name, "horizon": terms.horizon}
        record |= {"created_at": at, "updated_at": at, "steps": 0}
        row = insert(connection, monitors, **record, **first.columns)
        record_hash = records.append(
            connection,
            row.id,
            "opened",
            at,
            record=records.record_hash(row),
            batches=0,
            standing=records.standing_hash(first),
        )
        return change(connection, row, record_hash=record_hash), True


def _bound_terms(settings: Settings, project: str, body: Any) -> MonitorTerms:
    if not (isinstance(body, dict) and "spec" in body and body.keys() <= {"spec", "horizon"}):
        raise spec_error(
            'The body must be a JSON object such as {"spec": {"groups": ["sex"]}, "horizon": 100}, '
            "with no other field. `horizon` may be left out.",
            "",
        )
    spec = policies.bind_spec(settings, project, body["spec"])
    check_terms(spec)
    checked_shape(spec, settings)
    attempts.require_version(settings, spec)
    try:
        terms = MonitorTerms.model_validate(body | {"spec": spec})
    except ValidationError:
        raise spec_error(
            "`horizon` must be a whole number of batches, from 1 to 1,000,000.", "/horizon"
        ) from None
    is_open = policies.is_open(settings.policy(spec.policy), policies.HORIZON)
    if terms.horizon > DEFAULT_HORIZON and spec.policy is not None and not is_open:
        raise spec_error(
            f"A `horizon` over {DEFAULT_HORIZON} delays the alarm, which the policy "
            f"{spec.policy!r} does not allow: leave it out, or ask the operator to list it in "
            "`open`.",
            "/horizon",
            "policy_conflict",
        )
    return terms


def _require_same(earlier: Row, terms: MonitorTerms) -> None:
    if earlier.erased_at is not None:
        raise Conflict(
            "monitor_erased", "A monitor of this name was erased, and keeps it. Use another name."
        )
    before = computing.terms_of(earlier)
    differing = [f"`{name}`" for name, value in terms.spec if getattr(before.spec, name) != value]
    if differing := differing + ["`horizon`"] * (before.horizon != terms.horizon):
        raise Conflict(
            "monitor_exists",
            f"A monitor of this name has other terms: it differs in {', '.join(differing)}. Terms "
            "never change, so send the same ones, or use another name.",
        )
