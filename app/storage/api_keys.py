"""API keys, stored as hashes.

A service on loopback needs no key until the first is made. A revoked key keeps its row, so that
revoking the last one does not open the service again.
"""

from typing import Any

import sqlalchemy as sa

from app.storage.database import Now
from app.storage.schema import Row, api_keys

KEY_WORKS = sa.and_(
    api_keys.c.revoked_at.is_(None),
    api_keys.c.expires_at.is_(None) | (api_keys.c.expires_at > Now()),
)


def insert(connection: sa.Connection, project: str, **values: Any) -> Row:
    statement = api_keys.insert().values(project=project, created_at=Now(), **values)
    return connection.execute(statement.returning(api_keys)).one()


def find(connection: sa.Connection, project: str, key_id: str) -> Row | None:
    query = api_keys.select().where(api_keys.c.project == project, api_keys.c.id == key_id)
    return connection.execute(query).first()


def newest(
    connection: sa.Connection, project: str, *, limit: int, older_than: Row | None = None
) -> list[Row]:
    query = api_keys.select().where(api_keys.c.project == project)
    if older_than is not None:
        sort_key = sa.tuple_(api_keys.c.created_at, api_keys.c.id)
        query = query.where(sort_key < (older_than.created_at, older_than.id))
    query = query.order_by(api_keys.c.created_at.desc(), api_keys.c.id.desc())
    return list(connection.execute(query.limit(limit)))


def makers(connection: sa.Connection, project: str) -> dict[str, str | None]:
    """For each of the project's keys, the id of the one that made it."""
    query = sa.select(api_keys.c.id, api_keys.c.created_by).where(api_keys.c.project == project)
    return {row.id: row.created_by for row in connection.execute(query)}


def revoke(connection: sa.Connection, project: str, key_id: str) -> bool:
    """False if the project has no such key, or it was revoked before."""
    change = api_keys.update().where(
        api_keys.c.project == project, api_keys.c.id == key_id, api_keys.c.revoked_at.is_(None)
    )
    return connection.execute(change.values(revoked_at=Now())).rowcount > 0


def find_working_in_any_project(connection: sa.Connection, digest: str) -> Row | None:
    return connection.execute(api_keys.select().where(api_keys.c.hash == digest, KEY_WORKS)).first()


def any_made_in_any_project(connection: sa.Connection) -> bool:
    return connection.execute(sa.select(api_keys.c.id).limit(1)).first() is not None


def all_in_any_project(connection: sa.Connection) -> list[Row]:
    """For the operator's command."""
    return list(connection.execute(api_keys.select().order_by(api_keys.c.created_at)))
