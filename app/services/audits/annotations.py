"""The columns of an audit that may be set after it has finished. Each change joins the chain."""

from typing import Literal, get_args

import sqlalchemy as sa

from app.services.chained import Checked, parse_entry
from app.storage import audits, chain
from app.storage.database import now
from app.storage.schema import Row

KIND = "annotation"
Column = Literal["later_refusal", "renamed_to"]


def annotate(
    connection: sa.Connection, rows: list[Row], column: Column, value: str, by: str | None
) -> None:
    # Rows are locked before the chain, as when an audit finishes, so the two cannot deadlock.
    for audit in rows:
        audits.update(connection, audit.project, audit.id, **{column: value})
    for audit in rows:
        facts = {"version": 1, "event": column, "value": value, "at": now(connection), "by": by}
        chain.append(connection, KIND, audit.id, facts)


def check(connection: sa.Connection, link: Row, recompute: bool) -> Checked:
    audit = audits.find_in_any_project(connection, link.subject_id)
    return Checked(_edits(connection, audit) if audit else ["the audit was deleted."])


def _edits(connection: sa.Connection, audit: Row) -> list[str]:
    links = chain.links_in_any_project(connection, audit.id)
    entries = [parse_entry(link.entry) for link in links if link.kind == KIND]
    chained = {entry.get("event"): entry.get("value") for entry in entries}
    edited = [name for name in get_args(Column) if getattr(audit, name) != chained.get(name)]
    return [f"its `{name}` was edited." for name in edited]


def unaccounted(connection: sa.Connection) -> list[str]:
    return [
        f"Audit {audit_id} has an annotation with no chain entry."
        for audit_id in chain.unaccounted_annotations_in_any_project(connection, KIND)
    ]
