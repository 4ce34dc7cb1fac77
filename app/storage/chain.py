"""The hash chain: an append-only list in which each entry holds the hash of the one before."""

import hashlib
from collections.abc import Iterator
from typing import Any

import orjson
import sqlalchemy as sa

from app.storage.database import Lock, hold
from app.storage.schema import Row, audits, chain, jobs

GENESIS = "0" * 64
_BATCH = 1000
_LAST = sa.select(chain.c.position, chain.c.hash).order_by(chain.c.position.desc()).limit(1)


def entry_hash(entry: str) -> str:
    return hashlib.sha256(entry.encode()).hexdigest()


def append(connection: sa.Connection, audit_id: str, facts: dict[str, Any]) -> str:
    """Add an entry about an audit to the end of the chain, and return the entry's hash."""
    hold(connection, Lock.CHAIN)
    last = connection.execute(_LAST).first()
    position, previous = (last.position + 1, last.hash) if last else (1, GENESIS)
    linked = {**facts, "audit_id": audit_id, "position": position, "previous": previous}
    entry = orjson.dumps(linked, option=orjson.OPT_SORT_KEYS).decode()
    digest = entry_hash(entry)
    connection.execute(
        chain.insert(), {"position": position, "audit_id": audit_id, "entry": entry, "hash": digest}
    )
    return digest


def links_in_any_project(connection: sa.Connection) -> Iterator[Row]:
    query = chain.select().order_by(chain.c.position).limit(_BATCH)
    batch = connection.execute(query).all()
    while batch:
        yield from batch
        batch = connection.execute(query.where(chain.c.position > batch[-1].position)).all()


def entries_of_audit_in_any_project(connection: sa.Connection, audit_id: str) -> list[str]:
    query = sa.select(chain.c.entry).where(chain.c.audit_id == audit_id)
    return list(connection.scalars(query.order_by(chain.c.position)))


def unaccounted_audits_in_any_project(connection: sa.Connection) -> list[str]:
    """The ids of audits that have no chain entry, and no job that will give them one."""
    chained = sa.exists().where(chain.c.audit_id == audits.c.id)
    waiting = sa.and_(
        audits.c.status.in_(["queued", "running"]),
        audits.c.verdict.is_(None),
        sa.exists().where(jobs.c.kind == "audit", jobs.c.subject == audits.c.id),
    )
    return list(connection.scalars(sa.select(audits.c.id).where(~chained, ~waiting)))
