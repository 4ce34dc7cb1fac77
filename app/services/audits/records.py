"""What the hash chain says about an audit. Stored chains rely on these exact forms."""

from collections.abc import Sequence
from typing import Any

import orjson

from app.services.chained import digest
from app.storage.group_pages import Page
from app.storage.schema import Row

_KEPT_COLUMNS = (
    "serial",
    "id",
    "project",
    "status",
    "created_at",
    "finished_at",
    "model_name",
    "model_version",
    "policy",
    "submitted_by",
    "service_version",
    "spec",
    "input",
    "error",
)


def record_hash(row: Row) -> str:
    """A hash of the columns that remain after an audit is erased."""
    return digest([orjson.dumps([getattr(row, name) for name in _KEPT_COLUMNS])])


def content_hashes(
    tally_file: bytes | None,
    verdict: str | None,
    headline: str | None,
    result: str | None,
    pages: Sequence[Page],
    slice_pages: Sequence[Page],
) -> dict[str, str | None]:
    """A hash of each part that erasure removes, or None where the audit lacks that part."""
    outcome = [verdict, headline, result]
    return {
        "tally": None if tally_file is None else digest([tally_file]),
        "result": None if outcome == [None] * 3 else digest([orjson.dumps(outcome)]),
        "groups": _pages_hash(pages),
        "slices": _pages_hash(slice_pages),
    }


def _pages_hash(pages: Sequence[Page]) -> str | None:
    parts = (
        part
        for page in sorted(pages, key=lambda page: page.last_position)
        for part in (page.finding.encode(), b"%d" % page.last_position, page.lines)
    )
    return digest(parts) if pages else None


def finished_entry(row: Row, content: dict[str, str | None]) -> dict[str, Any]:
    """Entries of version 1 lack `attempt`, so it cannot join the columns of `record_hash`."""
    record = {"record": record_hash(row), "attempt": row.attempt}
    return {"version": 2, "event": "finished", **record, **content}


def erased_entry(row: Row, by: str | None) -> dict[str, Any]:
    return {"version": 1, "event": "erased", "at": row.erased_at, "by": by}
