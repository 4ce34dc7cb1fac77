"""Stored records as JSON. Stored text is passed through, so replies match the hashed bytes."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

import orjson

from app.services import signoffs
from app.storage.schema import Row
from bop_audit.errors import Invalid, spec_error
from bop_audit.schemas.monitor import Standing
from bop_audit.schemas.review import REVIEWS_SHOWN

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_LAST_MILLISECOND = (datetime(9999, 1, 1, tzinfo=UTC) - _EPOCH) / _MILLISECOND


def to_milliseconds(moment: datetime) -> float:
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) / _MILLISECOND


def moment(milliseconds: int) -> datetime:
    return _EPOCH + milliseconds * _MILLISECOND


def timestamp(milliseconds: int | None) -> str | None:
    if milliseconds is None:
        return None
    return moment(milliseconds).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def columns(row: Row, *names: str) -> dict[str, Any]:
    """Some of a row's columns, with its times as text."""
    values = {name: getattr(row, name) for name in names}
    return values | {name: timestamp(values[name]) for name in names if name.endswith("_at")}


def _verbatim(text: str | None) -> orjson.Fragment | None:
    return None if text is None else orjson.Fragment(text)


def expiry(moment: datetime | None, now: int) -> int | None:
    """A request's `expires_at`, in milliseconds."""
    milliseconds = None if moment is None else int(to_milliseconds(moment))
    if milliseconds is not None and not now < milliseconds < _LAST_MILLISECOND:
        raise spec_error(
            f"`expires_at` must lie ahead, and before the year 9999. It is {timestamp(now)} now.",
            "/expires_at",
            "invalid_expiry",
        )
    return milliseconds


def _record(row: Row, spec: dict[str, Any]) -> dict[str, Any]:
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
    spec = orjson.loads(row.spec)
    return {
        **_record(row, spec),
        "metric": spec["metric"],
        "required_gain": spec["required_gain"],
        "action": orjson.loads(row.headline or "{}").get("action"),
        "latest_review": _verbatim(row.latest_review),
        "result": _verbatim(row.headline),
    }


def whole_audit(row: Row) -> bytes:
    """The audit as a reply, with its spec and result. `row` must have been read with its result."""
    whole = {"spec": _verbatim(row.spec), "result": _verbatim(row.result)}
    stored = {each["id"]: each for each in orjson.loads(f"[{row.version_reviews or ''}]")}
    history = signoffs.history(row)
    own = [stored[each.id] for each in reversed(history) if each.audit_id == row.id]
    rejections = [stored[each.id] for each in signoffs.standing_rejections(history)]
    reviews = {"reviews": own[:REVIEWS_SHOWN], "rejections": rejections}
    return orjson.dumps(_record(row, orjson.loads(row.spec)) | whole | reviews)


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


def row_at(cursor: str | None, pattern: str, find: Callable[[str], Row | None]) -> Row | None:
    """For a list whose cursors are ids: the last row of the page before. None on the first."""
    if cursor is None:
        return None
    if row := re.fullmatch(pattern, cursor) and find(cursor):
        return row
    raise bad_cursor()


def position_in(cursor: str | None) -> int:
    """For a list whose cursors are numbers. The first page has 0."""
    if cursor is not None and not re.fullmatch(r"[0-9]{1,9}", cursor):
        raise bad_cursor()
    return int(cursor or 0)


def bad_cursor() -> Invalid:
    return Invalid(
        "invalid_cursor", "`cursor` must be the `next_cursor` of an earlier page of this list."
    )
