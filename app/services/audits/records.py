"""What the hash chain says about an audit. Stored chains rely on these exact forms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import orjson
import sqlalchemy as sa

from app.storage import chain, schema
from app.storage.chain import digest
from app.storage.database import now
from app.storage.group_pages import Page
from app.storage.rows import rows_of
from app.storage.schema import Row
from bop_audit.schemas.audit import Status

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
Annotation = Literal["later_refusal", "renamed_to"]


@dataclass(frozen=True)
class Outcome:
    """How an audit ends, as it is stored."""

    status: Status
    error: str | None = None
    verdict: str | None = None
    headline: str | None = None
    result: str | None = None
    pages: Sequence[Page] = ()
    slice_pages: Sequence[Page] = ()

    def content_hashes(self, tally_file: bytes | None) -> dict[str, str | None]:
        """A hash of each part that erasure removes, or None where the audit lacks that part."""
        answer = [self.verdict, self.headline, self.result]
        return {
            "tally": None if tally_file is None else digest([tally_file]),
            "result": None if answer == [None] * 3 else digest([orjson.dumps(answer)]),
            "groups": _pages_hash(self.pages),
            "slices": _pages_hash(self.slice_pages),
        }


def record_hash(row: Row) -> str:
    """A hash of the columns that remain after an audit is erased."""
    return digest([orjson.dumps([getattr(row, name) for name in _KEPT_COLUMNS])])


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


def annotate(
    connection: sa.Connection, rows: list[Row], column: Annotation, value: str, by: str | None
) -> None:
    """Set one of the columns that may change after an audit has finished, on the record."""
    # Rows are locked before the chain, as when an audit finishes, so the two cannot deadlock.
    for audit in rows:
        rows_of(connection, audit.project, schema.audits, id=audit.id).update(**{column: value})
    for audit in rows:
        facts = {"version": 1, "event": column, "value": value, "at": now(connection), "by": by}
        chain.append(connection, "annotation", audit.id, facts)
