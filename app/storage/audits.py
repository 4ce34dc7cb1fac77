"""Audits, with their tallies and results."""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from app.storage.database import Now
from app.storage.schema import Row, audits, group_pages, results, tallies


def insert(connection: sa.Connection, values: Mapping[str, Any], tally_file: bytes) -> None:
    connection.execute(audits.insert().values(status="queued", created_at=Now()), values)
    connection.execute(tallies.insert(), {"audit_id": values["id"], "file": tally_file})


def update(connection: sa.Connection, audit_id: str, **values: Any) -> Row:
    change = audits.update().where(audits.c.id == audit_id).values(values)
    return connection.execute(change.returning(audits)).one()


def find(connection: sa.Connection, audit_id: str) -> Row | None:
    return connection.execute(audits.select().where(audits.c.id == audit_id)).first()


def find_with_result(connection: sa.Connection, audit_id: str) -> Row | None:
    query = sa.select(audits, results.c.result).outerjoin(results).where(audits.c.id == audit_id)
    return connection.execute(query).first()


def newest(
    connection: sa.Connection,
    equal: Mapping[str, str | None],
    *,
    created_after: int | None,
    created_before: int | None,
    older_than: Row | None,
    limit: int,
) -> list[Row]:
    query = audits.select().where(
        *(audits.c[name] == value for name, value in equal.items() if value is not None)
    )
    if created_after is not None:
        query = query.where(audits.c.created_at > created_after)
    if created_before is not None:
        query = query.where(audits.c.created_at < created_before)
    if older_than is not None:
        place = sa.tuple_(audits.c.created_at, audits.c.serial)
        query = query.where(place < (older_than.created_at, older_than.serial))
    query = query.order_by(audits.c.created_at.desc(), audits.c.serial.desc())
    return list(connection.execute(query.limit(limit)))


def tally_file(connection: sa.Connection, audit_id: str) -> bytes | None:
    query = sa.select(tallies.c.file).where(tallies.c.audit_id == audit_id)
    file: bytes | None = connection.scalar(query)
    return file


def insert_result(connection: sa.Connection, audit_id: str, result: str) -> None:
    connection.execute(results.insert(), {"audit_id": audit_id, "result": result})


def erase(connection: sa.Connection, audit_id: str) -> Row | None:
    """What remains of the audit, or None if it was erased before."""
    change = audits.update().where(audits.c.id == audit_id, audits.c.erased_at.is_(None))
    change = change.values(erased_at=Now(), verdict=None, headline=None)
    row = connection.execute(change.returning(audits)).first()
    for table in (tallies, results, group_pages):
        connection.execute(table.delete().where(table.c.audit_id == audit_id))
    return row
