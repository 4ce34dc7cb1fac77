"""Check the stored audits against their chain entries, and their results against their tallies."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any, get_args

import orjson
import sqlalchemy as sa

from app.services.audits import records
from app.services.audits.execution import compute
from app.services.audits.records import Outcome
from app.services.chained import Checked, agree, newer_method, not_recomputable
from app.services.releases.gate import digest_of
from app.storage import audits, chain, group_pages, schema
from app.storage.chain import parse_entry
from app.storage.rows import rows_in_any_project, rows_of
from app.storage.schema import Row
from bop_audit.errors import AuditError
from bop_audit.version import METHOD_VERSION, __version__

_ESTIMATES = ("rows", "generic_risk", "personalized_risk", "gain")


def check(connection: sa.Connection, link: Row, recompute: bool) -> Checked:
    entry = parse_entry(link.entry)
    found = rows_in_any_project(connection, schema.audits, id=link.subject_id)
    row = found.with_columns(audits.RESULT).first()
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
    if not faults and row.model_digest != digest_of(row):
        faults.append("its model's digest was edited.")
    pairs = rows_of(connection, row.project, schema.metadata_pairs, audit_id=row.id)
    indexed = sorted(pair.digest for pair in pairs.all())
    if not faults and indexed != audits.pair_digests(orjson.loads(row.spec)["metadata"]):
        faults.append("the index of its metadata was edited.")
    tally_file = audits.tally_file(connection, row)
    groups = group_pages.read(connection, schema.group_pages, row)
    slices = group_pages.read(connection, schema.slice_pages, row)
    stored = Outcome(row.status, row.error, row.verdict, row.headline, row.result, groups, slices)
    history = chain.links_in_any_project(connection, subject_id=row.id)
    erased = any(parse_entry(each.entry).get("event") == "erased" for each in history)
    if row.erased_at is not None and not erased:
        faults.append("it is marked as erased, but the chain records no erasure.")
    for part, digest in stored.content_hashes(tally_file).items():
        if digest != (None if erased else entry.get(part)):
            faults.append(f"its stored {part} does not match the chain.")
    if recompute and not faults and tally_file is not None and row.result is not None:
        return _recomputed(row, tally_file, stored)
    return Checked(faults)


def _recomputed(row: Row, tally_file: bytes, stored: Outcome) -> Checked:
    method_version = orjson.loads(row.result).get("method_version", 1)
    if faults := newer_method(method_version):
        return Checked(faults, recomputed=1)
    is_older = method_version < METHOD_VERSION
    try:
        fresh = compute(row.spec, tally_file, attempt=row.attempt)
    except Exception as error:  # one audit must not keep the others from being checked
        if is_older and isinstance(error, AuditError):
            return Checked(outdated=[f"today's rules would refuse it ({error.code})."])
        return Checked([not_recomputable(error)], recomputed=1)
    if is_older:
        return _against_todays_method(row, _estimates(stored), fresh)
    is_same = all(agree(*pair) for pair in zip_longest(_parts(stored), _parts(fresh)))
    return Checked([] if is_same else [_differs(row, "another result")], recomputed=1)


def _against_todays_method(row: Row, stored: list[list[float]], fresh: Outcome) -> Checked:
    """Earlier methods gave other bounds, but the same estimates."""
    again = _estimates(fresh)
    if len(again[0]) < len(stored[0]) and sum(again[0]) == sum(stored[0]):
        return Checked(outdated=["today's method would merge spellings of its groups."])
    if not agree(stored, again):
        return Checked([_differs(row, "other estimates")], recomputed=1)
    change = f"it is `{row.verdict}`, and by today's method it would be `{fresh.verdict}`."
    return Checked(recomputed=1, outdated=[change] * (row.verdict != fresh.verdict))


def _estimates(outcome: Outcome) -> list[list[float]]:
    """Each in order of size, since a later method may spell or sort the groups differently."""
    groups = list(map(orjson.loads, group_pages.groups_in(outcome.pages)))
    return [sorted(g[name] for g in groups if g[name] is not None) for name in _ESTIMATES]


def _differs(row: Row, what: str) -> str:
    return (
        f"its tally gives {what} under version {__version__} than it did under "
        f"{row.service_version}."
    )


def _parts(outcome: Outcome) -> Iterator[Any]:
    """The parsed result, and then each of its groups and further slices."""
    yield orjson.loads(outcome.result or "{}")
    for pages in (outcome.pages, outcome.slice_pages):
        yield from map(orjson.loads, group_pages.groups_in(pages))


def check_annotations(connection: sa.Connection, link: Row, recompute: bool) -> Checked:
    audit = rows_in_any_project(connection, schema.audits, id=link.subject_id).first()
    if audit is None:
        return Checked(["the audit was deleted."])
    links = chain.links_in_any_project(connection, subject_id=audit.id, kind=link.kind)
    entries = [parse_entry(each.entry) for each in links]
    chained = {entry.get("event"): entry.get("value") for entry in entries}
    names = get_args(records.Annotation)
    edited = [name for name in names if getattr(audit, name) != chained.get(name)]
    return Checked([f"its `{name}` was edited." for name in edited])
