"""Idempotency keys.

A request reserves its key while its body is read. That only tells a second request with the same
key to wait, and it lapses if the process dies. Duplicates are prevented by `bind`, which ties the
key to an audit. It succeeds only once, in the transaction that stores the audit.
"""

import sqlalchemy as sa

from app.storage.database import Now, from_now, upsert
from app.storage.schema import Row
from app.storage.schema import idempotency_keys as keys

_UNBOUND = keys.c.audit_id.is_(None)


def reserve(connection: sa.Connection, project: str, key: str, seconds: float) -> bool:
    """Reserve the key for `seconds`. False if it is reserved already, or bound to an audit."""
    lapsed = sa.and_(_UNBOUND, keys.c.reserved_until < Now())
    return _insert_or_replace(connection, project, key, lapsed, reserved_until=from_now(seconds))


def bind(
    connection: sa.Connection, project: str, key: str, fingerprint: str, audit_id: str
) -> bool:
    """Tie the key to an audit for good. False if it is bound to one already."""
    values = {"reserved_until": 0, "fingerprint": fingerprint, "audit_id": audit_id}
    return _insert_or_replace(connection, project, key, _UNBOUND, **values)


def _insert_or_replace(
    connection: sa.Connection,
    project: str,
    key: str,
    replace_if: sa.ColumnElement[bool],
    **values: object,
) -> bool:
    statement = (
        upsert(connection.dialect.name, keys)
        .values(project=project, key=key, **values)
        .on_conflict_do_update(index_elements=["project", "key"], set_=values, where=replace_if)
    )
    return connection.execute(statement.returning(keys.c.project)).first() is not None


def _is_key(project: str, key: str) -> sa.ColumnElement[bool]:
    return sa.and_(keys.c.project == project, keys.c["key"] == key)


def bound(connection: sa.Connection, project: str, key: str) -> Row | None:
    """The key's row, if the key is bound to an audit."""
    return connection.execute(keys.select().where(_is_key(project, key), ~_UNBOUND)).first()


def renew(connection: sa.Connection, project: str, key: str, seconds: float) -> None:
    change = keys.update().where(_is_key(project, key), _UNBOUND)
    connection.execute(change.values(reserved_until=from_now(seconds)))


def release(connection: sa.Connection, project: str, key: str) -> None:
    connection.execute(keys.delete().where(_is_key(project, key), _UNBOUND))
