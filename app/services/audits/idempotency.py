"""Idempotency keys.

A request reserves its key while its body is read. That only tells a second request with the same
key to wait, and it lapses if the process dies. Duplicates are prevented by `bind`, which ties the
key to an audit. It succeeds only once, in the transaction that stores the audit.
"""

import sqlalchemy as sa

from app.services.context import Context
from app.storage.database import Now, from_now, upsert
from app.storage.rows import Condition, rows_of
from app.storage.schema import Row
from app.storage.schema import idempotency_keys as keys
from bop_audit.errors import Conflict, Invalid

_UNBOUND = keys.c.audit_id.is_(None)


def reserve(context: Context, project: str, key: str) -> None:
    """Reserve the key for as long as a lease lasts, unless it is bound to an audit."""
    lapsed = _UNBOUND & (keys.c.reserved_until < Now())
    until = from_now(context.settings.lease_seconds)
    with context.database.write() as connection:
        holder = _take(connection, project, key, lapsed, reserved_until=until)
    if holder and holder.audit_id is None:
        raise Conflict(
            "request_in_flight",
            "A request with this Idempotency-Key is still being read. Send it again in a moment.",
        )


def renew(context: Context, project: str, key: str) -> None:
    with context.database.write() as connection:
        reserved = rows_of(connection, project, keys, key=key, audit_id=None)
        reserved.update(reserved_until=from_now(context.settings.lease_seconds))


def release(context: Context, project: str, key: str) -> None:
    with context.database.write() as connection:
        rows_of(connection, project, keys, key=key, audit_id=None).delete()


def earlier_use(context: Context, project: str, key: str) -> Row | None:
    with context.database.read() as connection:
        return rows_of(connection, project, keys, key=key).where(~_UNBOUND).first()


def bind(
    connection: sa.Connection, project: str, key: str, fingerprint: str, audit_id: str
) -> Row | None:
    """Tie the key to an audit for good. If it is bound to one already, give that earlier use."""
    values = {"reserved_until": 0, "fingerprint": fingerprint, "audit_id": audit_id}
    return _take(connection, project, key, _UNBOUND, **values)


def _take(
    connection: sa.Connection, project: str, key: str, replace_if: Condition, **values: object
) -> Row | None:
    """Insert or replace the key's row. Gives the row that stands in the way, if one does."""
    new = upsert(connection, keys).values(project=project, key=key, **values)
    take = new.on_conflict_do_update(index_elements=keys.primary_key, set_=values, where=replace_if)
    if connection.execute(take.returning(keys.c.project)).first():
        return None
    return rows_of(connection, project, keys, key=key).one()


def replay(earlier: Row, fingerprint: str) -> str:
    """The id of the audit that an earlier request with the same key and content has made."""
    if earlier.fingerprint != fingerprint:
        raise Invalid(
            "idempotency_key_reused",
            "This Idempotency-Key or `event_id` was used with another spec or other data. Use a "
            "new one for a new audit.",
        )
    return str(earlier.audit_id)
