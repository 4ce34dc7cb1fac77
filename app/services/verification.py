"""Follow the hash chain, and have each entry checked against the record that it describes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple, get_args

import sqlalchemy as sa

from app.services.audits import verification as audits
from app.services.audits.records import Annotation
from app.services.chained import Checked
from app.services.context import Context
from app.services.monitors import records as monitors
from app.services.releases import reviews
from app.storage import chain, schema
from app.storage.chain import parse_entry
from app.storage.jobs import OF_AN_AUDIT
from app.storage.rows import Condition
from app.storage.schema import Row
from bop_audit.schemas.audit import UNFINISHED

_HAS_A_JOB = sa.and_(
    schema.audits.c.status.in_(UNFINISHED),
    schema.audits.c.verdict.is_(None),
    sa.exists().where(
        schema.jobs.c.kind.in_(OF_AN_AUDIT), schema.jobs.c.subject == schema.audits.c.id
    ),
)
_IS_ANNOTATED = sa.or_(*(schema.audits.c[name].is_not(None) for name in get_args(Annotation)))


class Kind(NamedTuple):
    """How one kind of record is verified."""

    check: Callable[[sa.Connection, Row, bool], Checked]  # the record against an intact link
    table: sa.Table
    unchained: str  # the fault of a row that has no entry
    needs_entry: Condition = sa.true()


# By the name that the kind gives to `chain.append`.
_KINDS = {
    "audit": Kind(
        audits.check,
        schema.audits,
        "Audit {} has neither a chain entry nor a job that will give it one.",
        ~_HAS_A_JOB,
    ),
    "annotation": Kind(
        audits.check_annotations,
        schema.audits,
        "Audit {} has an annotation with no chain entry.",
        _IS_ANNOTATED,
    ),
    "monitor": Kind(monitors.check, schema.monitors, "Monitor {} has no chain entry."),
    "review": Kind(reviews.check, schema.reviews, "Review {} has no chain entry."),
}


@dataclass
class Verification:
    entries: int = 0
    recomputed: int = 0
    head: str = chain.GENESIS
    faults: list[str] = field(default_factory=list)
    outdated: list[str] = field(default_factory=list)


def verify(context: Context, *, head: str | None = None, recompute: bool = False) -> Verification:
    """Check every entry of the chain, and the record that it describes.

    `head` is an entry's hash that was saved earlier, and must still be in the chain. With
    `recompute`, each audit and each batch is also computed again from its tally.
    """
    report = Verification()
    head_seen = head in (None, chain.GENESIS)
    position = 0
    with context.database.snapshot() as connection:
        for link in chain.links_in_any_project(connection):
            found = Checked(_link_faults(link, position + 1, report.head))
            if not found.faults:
                found = _KINDS[link.kind].check(connection, link, recompute)
            about = f"Entry {link.position}, {link.kind} {link.subject_id}"
            report.faults += [f"{about}: {fault}" for fault in found.faults]
            report.outdated += [f"{about}: {change}" for change in found.outdated]
            report.entries += 1
            report.recomputed += found.recomputed
            position, report.head = link.position, link.hash
            head_seen = head_seen or link.hash == head
        for name, kind in _KINDS.items():
            is_about = schema.chain.c.subject_id == kind.table.c.id, schema.chain.c.kind == name
            lacks_entry = kind.needs_entry, ~sa.exists().where(*is_about)
            ids = connection.scalars(sa.select(kind.table.c.id).where(*lacks_entry))
            report.faults += map(kind.unchained.format, ids)
    if not head_seen:
        report.faults.append("The saved head is not in the chain: its tail was cut or rewritten.")
    return report


def _link_faults(link: Row, position: int, previous: str) -> list[str]:
    entry = parse_entry(link.entry)
    is_about = link.kind in _KINDS and entry.get(f"{link.kind}_id") == link.subject_id
    if chain.entry_hash(link.entry) != link.hash or not is_about:
        return ["the entry was edited."]
    if entry.get("position") != link.position:
        return ["the entry was moved."]
    if link.position != position or entry.get("previous") != previous:
        return ["the entry before it is missing, moved or rewritten."]
    return []
