"""Audits, with their tallies and results."""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from app.storage.database import Now
from app.storage.schema import Row, audits, group_pages, results, tallies

_WANTED = sa.bindparam("wanted", type_=sa.Text)
_INSERT = audits.insert().values(status="queued", created_at=Now())
_INSERT_TALLY, _INSERT_RESULT = tallies.insert(), results.insert()
_UPDATE = audits.update().where(audits.c.id == _WANTED)
_FINISH = _UPDATE.values(finished_at=Now()).returning(audits)
_FIND = audits.select().where(audits.c.id == _WANTED)
_FIND_WITH_RESULT = _FIND.add_columns(results.c.result).outerjoin(results)
_TALLY = sa.select(tallies.c.file).where(tallies.c.audit_id == _WANTED)


def insert(connection: sa.Connection, values: Mapping[str, Any], tally_file: bytes) -> None:
    connection.execute(_INSERT, values)
    connection.execute(_INSERT_TALLY, {"audit_id": values["id"], "file": tally_file})


def update(connection: sa.Connection, audit_id: str, **values: str) -> None:
    connection.execute(_UPDATE, {"wanted": audit_id, **values})


def finish(
    connection: sa.Connection, audit_id: str, result: str | None, **values: str | None
) -> Row:
    if result is not None:
        connection.execute(_INSERT_RESULT, {"audit_id": audit_id, "result": result})
    return connection.execute(_FINISH, {"wanted": audit_id, **values}).one()


def find(connection: sa.Connection, audit_id: str) -> Row | None:
    return connection.execute(_FIND, {"wanted": audit_id}).first()


def find_with_result(connection: sa.Connection, audit_id: str) -> Row | None:
    return connection.execute(_FIND_WITH_RESULT, {"wanted": audit_id}).first()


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
    file: bytes | None = connection.scalar(_TALLY, {"wanted": audit_id})
    return file


def erase(connection: sa.Connection, audit_id: str) -> Row | None:
    """What remains of the audit, or None if it was erased before."""
    change = audits.update().where(audits.c.id == audit_id, audits.c.erased_at.is_(None))
    change = change.values(erased_at=Now(), verdict=None, headline=None)
    row = connection.execute(change.returning(audits)).first()
    for table in (tallies, results, group_pages):
        connection.execute(table.delete().where(table.c.audit_id == audit_id))
    return row
