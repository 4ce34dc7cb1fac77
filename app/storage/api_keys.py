"""API keys, stored as hashes.

A service on loopback needs no key until the first is made. A revoked key keeps its row, so that
revoking the last one does not open the service again.
"""

import sqlalchemy as sa

from app.storage.database import Now
from app.storage.schema import Row, api_keys


def insert(connection: sa.Connection, key_id: str, digest: str, project: str, role: str) -> None:
    values = {"id": key_id, "hash": digest, "project": project, "role": role}
    connection.execute(api_keys.insert().values(created_at=Now(), **values))


def find_unrevoked(connection: sa.Connection, digest: str) -> Row | None:
    query = api_keys.select().where(api_keys.c.hash == digest, api_keys.c.revoked_at.is_(None))
    return connection.execute(query).first()


def any_made(connection: sa.Connection) -> bool:
    return connection.execute(sa.select(api_keys.c.id).limit(1)).first() is not None


def list_all(connection: sa.Connection) -> list[Row]:
    return list(connection.execute(api_keys.select().order_by(api_keys.c.created_at)))


def revoke(connection: sa.Connection, key_id: str) -> bool:
    change = api_keys.update().where(api_keys.c.id == key_id)
    first_revoked_at = sa.func.coalesce(api_keys.c.revoked_at, Now())
    return connection.execute(change.values(revoked_at=first_revoked_at)).rowcount > 0
