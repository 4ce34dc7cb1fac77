"""Check the stored audits against their chain entries, and their results against their tallies."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any

import orjson
import sqlalchemy as sa

from app.services.audits import records
from app.services.audits.execution import compute
from app.services.chained import Checked, agree, newer_method, not_recomputable, parse_entry
from app.storage import audits, chain, group_pages
from app.storage.schema import Row
from bop_audit.version import __version__


def unaccounted(connection: sa.Connection) -> list[str]:
    return [
        f"Audit {audit_id} has neither a chain entry nor a job that will give it one."
        for audit_id in chain.unaccounted_audits_in_any_project(connection)
    ]


def check(connection: sa.Connection, link: Row, recompute: bool) -> Checked:
    entry = parse_entry(link.entry)
    row = audits.find_with_result_in_any_project(connection, link.subject_id)
    if row is None:
        return Checked(["the audit was deleted."])
    if entry.get("event") == "erased":
        is_kept = row.erased_at == entry.get("at")
        return Checked([] if is_kept else ["its erasure was undone or redated."])
    faults = []
    if records.record_hash(row) != entry.get("record") or row.record_hash != link.hash:
        faults.append("its record was edited.")
    if entry.get("attempt", row.attempt) != row.attempt:
        faults.append("its attempt was renumbered.")
    if not faults and audits.pair_digests(
        orjson.loads(row.spec)["metadata"]
    ) != audits.pair_digests_in_any_project(connection, row.id):
        faults.append("the index of its metadata was edited.")
    tally_file = audits.tally_file(connection, row.project, row.id)
    pages = group_pages.all_pages(connection, row.project, row.id)
    slices = group_pages.all_pages(connection, row.project, row.id, "slices")
    content = records.content_hashes(
        tally_file, row.verdict, row.headline, row.result, pages, slices
    )
    history = chain.links_in_any_project(connection, row.id)
    erased = any(parse_entry(each.entry).get("event") == "erased" for each in history)
    if row.erased_at is not None and not erased:
        faults.append("it is marked as erased, but the chain records no erasure.")
    for part, digest in content.items():
        if digest != (None if erased else entry.get(part)):
            faults.append(f"its stored {part} does not match the chain.")
    if recompute and not faults and tally_file is not None and row.result is not None:
        return Checked(_recomputation_faults(row, tally_file, pages, slices), recomputed=1)
    return Checked(faults)


def _recomputation_faults(
    row: Row, tally_file: bytes, *listings: Sequence[group_pages.Page]
) -> list[str]:
    """Compute the result again, by the methods that gave it."""
    method_version = orjson.loads(row.result).get("method_version", 1)
    if faults := newer_method(method_version):
        return faults
    try:
        fresh = compute(row.spec, tally_file, method_version, attempt=row.attempt)
    except Exception as error:  # one audit must not keep the others from being checked
        return [not_recomputable(error)]
    pairs = zip_longest(
        _figures(row.result, *listings), _figures(fresh.result, fresh.pages, fresh.slice_pages)
    )
    if all(agree(stored, again) for stored, again in pairs):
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
