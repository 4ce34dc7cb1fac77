"""Follow the hash chain, and have each entry checked against the record that it describes."""

from dataclasses import dataclass, field
from typing import Protocol

import sqlalchemy as sa

from app.services.audits import annotations
from app.services.audits import verification as audits
from app.services.chained import Checked, parse_entry
from app.services.context import Context
from app.services.monitors import verification as monitors
from app.services.releases import reviews
from app.storage import chain
from app.storage.schema import Row


class Kind(Protocol):
    """A module that checks one kind of record."""

    def check(self, connection: sa.Connection, link: Row, recompute: bool) -> Checked:
        """Hold the record against a link that is whole and in its place."""

    def unaccounted(self, connection: sa.Connection) -> list[str]:
        """A fault for each stored record that the chain should know of, and does not."""


# By the name that the kind gives to `chain.append`.
_KINDS: dict[str, Kind] = {
    "audit": audits,
    "monitor": monitors,
    "review": reviews,
    annotations.KIND: annotations,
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
        for kind in _KINDS.values():
            report.faults += kind.unaccounted(connection)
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
