"""The hash chain: an append-only list in which each entry holds the hash of the one before.

An entry is about one record of some kind, such as an `audit`, whose id it holds as `audit_id`.
"""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

import orjson
import sqlalchemy as sa

from app.storage.database import Lock, hold
from app.storage.rows import rows_in_any_project
from app.storage.schema import Row, chain

GENESIS = "0" * 64
_BATCH = 1000


def entry_hash(entry: str) -> str:
    return hashlib.sha256(entry.encode()).hexdigest()


def append(connection: sa.Connection, kind: str, subject_id: str, facts: dict[str, Any]) -> str:
    """Add an entry about a record to the end of the chain, and return the entry's hash."""
    hold(connection, Lock.CHAIN)
    last = rows_in_any_project(connection, chain).first(chain.c.position.desc())
    position, previous = (last.position + 1, last.hash) if last else (1, GENESIS)
    linked = {**facts, f"{kind}_id": subject_id, "position": position, "previous": previous}
    entry = orjson.dumps(linked, option=orjson.OPT_SORT_KEYS).decode()
    link = {"kind": kind, "subject_id": subject_id, "position": position, "entry": entry}
    connection.execute(chain.insert(), link | {"hash": entry_hash(entry)})
    return entry_hash(entry)


def links_in_any_project(connection: sa.Connection, **values: str) -> Iterator[Row]:
    """Every link in order, or those with some values, such as one `subject_id`."""
    links = rows_in_any_project(connection, chain, **values)
    batch = links.all("position", limit=_BATCH)
    yield from batch
    while len(batch) == _BATCH:
        batch = links.where(chain.c.position > batch[-1].position).all("position", limit=_BATCH)
        yield from batch


def digest(parts: Iterable[bytes]) -> str:
    """Stored chains rely on this exact form."""
    found = hashlib.sha256()
    for part in parts:
        # Without the lengths, the parts "ab", "c" and "a", "bc" would have the same hash.
        found.update(b"%d:" % len(part))
        found.update(part)
    return found.hexdigest()


def parse_entry(entry: str) -> dict[str, Any]:
    """An entry that was tampered with may be anything, and then has no facts."""
    try:
        parsed = orjson.loads(entry)
    except orjson.JSONDecodeError:
        return {}
    return parsed if isinstance(parsed, dict) else {}
