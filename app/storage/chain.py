"""The hash chain: an append-only list in which each entry holds the hash of the one before.

An entry is about one record of some kind, such as an `audit`, whose id it holds as `audit_id`.
"""

import hashlib
from collections.abc import Iterator
from typing import Any

import orjson
import sqlalchemy as sa

from app.storage.database import Lock, hold
from app.storage.jobs import OF_AN_AUDIT
from app.storage.schema import Row, audits, chain, jobs

GENESIS = "0" * 64
_BATCH = 1000
_LAST = sa.select(chain.c.position, chain.c.hash).order_by(chain.c.position.desc()).limit(1)


def entry_hash(entry: str) -> str:
    return hashlib.sha256(entry.encode()).hexdigest()


def append(connection: sa.Connection, kind: str, subject_id: str, facts: dict[str, Any]) -> str:
    """Add an entry about a record to the end of the chain, and return the entry's hash."""
    hold(connection, Lock.CHAIN)
    last = connection.execute(_LAST).first()
    position, previous = (last.position + 1, last.hash) if last else (1, GENESIS)
    linked = {**facts, f"{kind}_id": subject_id, "position": position, "previous": previous}
    entry = orjson.dumps(linked, option=orjson.OPT_SORT_KEYS).decode()
    digest = entry_hash(entry)
    about = {"kind": kind, "subject_id": subject_id}
    connection.execute(
        chain.insert(), {**about, "position": position, "entry": entry, "hash": digest}
    )
    return digest


def links_in_any_project(connection: sa.Connection, subject_id: str | None = None) -> Iterator[Row]:
    """Every link in order, or those about one record."""
    query = chain.select().order_by(chain.c.position).limit(_BATCH)
    if subject_id is not None:
        query = query.where(chain.c.subject_id == subject_id)
    batch = connection.execute(query).all()
    yield from batch
    while len(batch) == _BATCH:
        batch = connection.execute(query.where(chain.c.position > batch[-1].position)).all()
        yield from batch


def first_position_in_any_project(connection: sa.Connection, subject_id: str) -> int | None:
    query = sa.select(chain.c.position).where(chain.c.subject_id == subject_id)
    position: int | None = connection.scalar(query.order_by(chain.c.position).limit(1))
    return position


def unaccounted_audits_in_any_project(connection: sa.Connection) -> list[str]:
    """The ids of audits that have no chain entry, and no job that will give them one."""
    chained = sa.exists().where(chain.c.subject_id == audits.c.id, chain.c.kind == "audit")
    waiting = sa.and_(
        audits.c.status.in_(["queued", "running"]),
        audits.c.verdict.is_(None),
        sa.exists().where(jobs.c.kind.in_(OF_AN_AUDIT), jobs.c.subject == audits.c.id),
    )
    return list(connection.scalars(sa.select(audits.c.id).where(~chained, ~waiting)))


def unaccounted_annotations_in_any_project(connection: sa.Connection, kind: str) -> list[str]:
    """The ids of audits that are annotated, though the chain has no entry of that kind for them."""
    chained = sa.exists().where(chain.c.subject_id == audits.c.id, chain.c.kind == kind)
    annotated = audits.c.later_refusal.is_not(None) | audits.c.renamed_to.is_not(None)
    return list(connection.scalars(sa.select(audits.c.id).where(annotated, ~chained)))
