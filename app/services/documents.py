"""Stored records as JSON. Stored text is passed through, so replies match the hashed bytes."""

from datetime import UTC, datetime, timedelta
from typing import Any

import orjson

from app.services.releases import signoffs
from app.storage.schema import Row
from bop_audit.errors import spec_error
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
    times = (name for name in names if name == "at" or name.endswith("_at"))
    return values | {name: timestamp(values[name]) for name in times}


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
        **columns(row, "id", "status", "project", "created_at", "finished_at", "erased_at"),
        "model": spec["model"],
        "metadata": spec["metadata"],
        **columns(row, "policy", "attempt", "submitted_by"),
        "input": _verbatim(row.input),
        "error": _verbatim(row.error),
        **columns(row, "service_version", "record_hash"),
    }


def listed_audit(row: Row) -> dict[str, Any]:
    spec = orjson.loads(row.spec)
    return {
        **_record(row, spec),
        "metric": spec["metric"],
        "required_gain": spec["required_gain"],
        "action": orjson.loads(row.headline or "{}").get("action"),
        "latest_review": _verbatim(getattr(row, "latest_review", None)),  # none as it finishes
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
    if row.standing is None:
        summary = "This monitor was erased. Only its terms and its record remain."
        standing = Standing(batches=row.batches, summary=summary).model_dump()
    else:
        standing = orjson.loads(row.standing)
    return {
        "name": row.name,
        "status": status,
        **columns(row, "project", "created_at", "updated_at", "closed_at", "erased_at"),
        "spec": orjson.loads(row.spec),
        **columns(row, "horizon", "attempt", "submitted_by", "record_hash"),
        **standing,
    }


def batch(row: Row) -> dict[str, Any]:
    return {
        **columns(row, "batch", "number", "created_at", "submitted_by"),
        **orjson.loads(row.outcome),
        "record_hash": row.record_hash,
    }
