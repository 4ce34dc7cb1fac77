"""Check the stored audits against the hash chain, and their results against their tallies."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import orjson
import sqlalchemy as sa

from app.services.audits import records
from app.services.audits.execution import compute
from app.services.context import Context
from app.storage import audits, chain, group_pages
from app.storage.schema import Row
from bop_audit.errors import AuditError
from bop_audit.version import METHOD_VERSION, __version__


@dataclass
class Verification:
    entries: int = 0
    recomputed: int = 0
    head: str = chain.GENESIS
    faults: list[str] = field(default_factory=list)


def verify(context: Context, *, head: str | None = None, recompute: bool = False) -> Verification:
    """Check every entry of the chain, and the audit that it describes.

    `head` is an entry's hash that was saved earlier, and must still be in the chain. With
    `recompute`, each result is also computed again from its tally.
    """
    report = Verification()
    head_seen = head in (None, chain.GENESIS)
    position = 0
    with context.database.snapshot() as connection:
        for link in chain.links_in_any_project(connection):
            faults = _link_faults(link, position + 1, report.head)
            if not faults:
                faults = _audit_faults(connection, link, report, recompute)
            report.faults += [
                f"Entry {link.position}, audit {link.audit_id}: {fault}" for fault in faults
            ]
            report.entries += 1
            position, report.head = link.position, link.hash
            head_seen = head_seen or link.hash == head
        report.faults += [
            f"Audit {audit_id} has neither a chain entry nor a job that will give it one."
            for audit_id in chain.unaccounted_audits_in_any_project(connection)
        ]
    if not head_seen:
        report.faults.append("The saved head is not in the chain: its tail was cut or rewritten.")
    return report


def _parse(entry: str) -> dict[str, Any]:
    try:
        parsed = orjson.loads(entry)
    except orjson.JSONDecodeError:
        return {}
    return parsed if isinstance(parsed, dict) else {}


def _link_faults(link: Row, position: int, previous: str) -> list[str]:
    entry = _parse(link.entry)
    if chain.entry_hash(link.entry) != link.hash or entry.get("audit_id") != link.audit_id:
        return ["the entry was edited."]
    if entry.get("position") != link.position:
        return ["the entry was moved."]
    if link.position != position or entry.get("previous") != previous:
        return ["the entry before it is missing, moved or rewritten."]
    return []


def _audit_faults(
    connection: sa.Connection, link: Row, report: Verification, recompute: bool
) -> list[str]:
    entry = _parse(link.entry)
    row = audits.find_with_result_in_any_project(connection, link.audit_id)
    if row is None:
        return ["the audit was deleted."]
    if entry.get("event") == "erased":
        return [] if row.erased_at == entry.get("at") else ["its erasure was undone or redated."]
    faults = []
    if records.record_hash(row) != entry.get("record") or row.record_hash != link.hash:
        faults.append("its record was edited.")
    if entry.get("attempt", row.attempt) != row.attempt:
        faults.append("its attempt was renumbered.")
    tally_file = audits.tally_file(connection, row.project, row.id)
    pages = group_pages.all_pages(connection, row.project, row.id)
    slices = group_pages.all_pages(connection, row.project, row.id, "slices")
    content = records.content_hashes(
        tally_file, row.verdict, row.headline, row.result, pages, slices
    )
    history = chain.entries_of_audit_in_any_project(connection, row.id)
    erased = any(_parse(text).get("event") == "erased" for text in history)
    if row.erased_at is not None and not erased:
        faults.append("it is marked as erased, but the chain records no erasure.")
    for part, digest in content.items():
        if digest != (None if erased else entry.get(part)):
            faults.append(f"its stored {part} does not match the chain.")
    if recompute and not faults and tally_file is not None and row.result is not None:
        report.recomputed += 1
        faults += _recomputation_faults(row, tally_file, pages, slices)
    return faults


def _recomputation_faults(
    row: Row, tally_file: bytes, *listings: Sequence[group_pages.Page]
) -> list[str]:
    """Compute the result again, by the methods that gave it."""
    method_version = orjson.loads(row.result).get("method_version", 1)
    if method_version > METHOD_VERSION:
        return [
            f"it cannot be recomputed, since its method version {method_version} is newer than "
            "this release's. Upgrade bop-audit."
        ]
    try:
        fresh = compute(row.spec, tally_file, method_version, attempt=row.attempt)
    except Exception as error:  # one audit must not keep the others from being checked
        cause = error.code if isinstance(error, AuditError) else type(error).__name__
        return [f"it cannot be recomputed under version {__version__} ({cause})."]
    pairs = zip_longest(
        _figures(row.result, *listings), _figures(fresh.result, fresh.pages, fresh.slice_pages)
    )
    if all(_agree(stored, again) for stored, again in pairs):
        return []
    return [
        f"its tally gives another result under version {__version__} than it did under "
        f"{row.service_version}."
    ]


def _figures(result: str | None, *listings: Sequence[group_pages.Page]) -> Iterator[Any]:
    """The parsed result, and then each of its groups and further slices."""
    yield orjson.loads(result or "{}")
    for pages in listings:
        yield from map(orjson.loads, group_pages.groups_in(pages))


# Prose may be reworded by a later version without any figure changing.
_PROSE_FIELDS = ("summary", "warnings", "reason", "bootstrap_reason")


def _agree(stored: Any, fresh: Any) -> bool:
    """Whether `fresh` has every figure of `stored`. It may add fields, and round differently."""
    if isinstance(stored, dict) and isinstance(fresh, dict):
        return all(
            _agree(stored[key], fresh.get(key)) for key in stored if key not in _PROSE_FIELDS
        )
    if isinstance(stored, list) and isinstance(fresh, list):
        return len(stored) == len(fresh) and all(map(_agree, stored, fresh))
    if isinstance(stored, float) and isinstance(fresh, float):
        return math.isclose(stored, fresh, rel_tol=1e-6, abs_tol=1e-12)
    return bool(stored == fresh)
