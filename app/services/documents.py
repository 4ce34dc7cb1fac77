"""Stored records as JSON. Stored text is passed through, so replies match the hashed bytes."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

import orjson

from app.storage.schema import Row
from bop_audit.errors import Invalid
from bop_audit.schemas.monitor import Standing

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)


def to_milliseconds(moment: datetime) -> float:
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) / _MILLISECOND


def timestamp(milliseconds: int | None) -> str | None:
    if milliseconds is None:
        return None
    moment = _EPOCH + milliseconds * _MILLISECOND
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _verbatim(text: str | None) -> orjson.Fragment | None:
    return None if text is None else orjson.Fragment(text)


def _record(row: Row) -> dict[str, Any]:
    spec = orjson.loads(row.spec)
    return {
        "id": row.id,
        "status": row.status,
        "project": row.project,
        "created_at": timestamp(row.created_at),
        "finished_at": timestamp(row.finished_at),
        "erased_at": timestamp(row.erased_at),
        "model": spec["model"],
        "metadata": spec["metadata"],
        "policy": row.policy,
        "attempt": row.attempt,
        "submitted_by": row.submitted_by,
        "input": _verbatim(row.input),
        "error": _verbatim(row.error),
        "service_version": row.service_version,
        "record_hash": row.record_hash,
    }


def listed_audit(row: Row) -> dict[str, Any]:
    action = orjson.loads(row.headline or "{}").get("action")
    return {**_record(row), "action": action, "result": _verbatim(row.headline)}


def whole_audit(row: Row) -> bytes:
    """The audit as a reply, with its spec and result. `row` must have been read with its result."""
    return orjson.dumps(
        {**_record(row), "spec": _verbatim(row.spec), "result": _verbatim(row.result)}
    )


def monitor(row: Row) -> dict[str, Any]:
    status = "erased" if row.erased_at else "closed" if row.closed_at else "open"
    moments = ("created_at", "updated_at", "closed_at", "erased_at")
    if row.standing is None:
        summary = "This monitor was erased. Only its terms and its record remain."
        standing = Standing(batches=row.batches, summary=summary).model_dump()
    else:
        standing = orjson.loads(row.standing)
    return {
        "name": row.name,
        "status": status,
        "project": row.project,
        **{name: timestamp(getattr(row, name)) for name in moments},
        "spec": orjson.loads(row.spec),
        "horizon": row.horizon,
        "attempt": row.attempt,
        "submitted_by": row.submitted_by,
        "record_hash": row.record_hash,
        **standing,
    }


def batch(row: Row) -> dict[str, Any]:
    return {
        "batch": row.batch,
        "number": row.number,
        "created_at": timestamp(row.created_at),
        "submitted_by": row.submitted_by,
        **orjson.loads(row.outcome),
        "record_hash": row.record_hash,
    }


def page(items: list[dict[str, Any]], fetched: list[Row], key: str = "id") -> dict[str, Any]:
    """One page of a list. Callers fetch one row more than they show, to learn if more follow."""
    return {"items": items, "next_cursor": items[-1][key] if len(fetched) > len(items) else None}


def position_in(cursor: str | None) -> int:
    """For a list whose cursors are numbers. The first page has 0."""
    if cursor is not None and not re.fullmatch(r"[0-9]{1,9}", cursor):
        raise bad_cursor()
    return int(cursor or 0)


def bad_cursor() -> Invalid:
    return Invalid(
        "invalid_cursor", "`cursor` must be the `next_cursor` of an earlier page of this list."
    )
