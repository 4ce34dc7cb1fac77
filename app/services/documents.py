"""Stored audits as JSON. Stored text is passed through, so replies match the hashed bytes."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any

import orjson

from app.storage.schema import Row
from bop_audit.errors import Invalid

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


def page(items: list[dict[str, Any]], fetched: list[Row]) -> dict[str, Any]:
    """One page of a list. Callers fetch one row more than they show, to learn if more follow."""
    return {"items": items, "next_cursor": items[-1]["id"] if len(fetched) > len(items) else None}


def position_in(cursor: str | None) -> int:
    """For a list whose cursors are numbers. The first page has 0."""
    if cursor is not None and not re.fullmatch(r"[0-9]{1,9}", cursor):
        raise bad_cursor()
    return int(cursor or 0)


def bad_cursor() -> Invalid:
    return Invalid(
        "invalid_cursor", "`cursor` must be the `next_cursor` of an earlier page of this list."
    )
