"""Links to reports, stored as hashes."""

from typing import Any

import sqlalchemy as sa

from app.storage.api_keys import KEY_WORKS
from app.storage.conditions import owned_by
from app.storage.database import Now
from app.storage.schema import Row, api_keys, audits
from app.storage.schema import share_links as links


def _of_audit(project: str, audit_id: str) -> sa.ColumnElement[bool]:
    return sa.and_(links.c.audit_id == audit_id, owned_by(project, audits, links.c.audit_id))


def insert(connection: sa.Connection, **values: Any) -> Row:
    statement = links.insert().values(values)
    return connection.execute(statement.returning(links)).one()


def find(connection: sa.Connection, project: str, audit_id: str, link_id: str) -> Row | None:
    query = links.select().where(_of_audit(project, audit_id), links.c.id == link_id)
    return connection.execute(query).first()


def newest(
    connection: sa.Connection,
    project: str,
    audit_id: str,
    *,
    limit: int,
    older_than: Row | None = None,
) -> list[Row]:
    query = links.select().where(_of_audit(project, audit_id))
    if older_than is not None:
        query = query.where(links.c.serial < older_than.serial)
    return list(connection.execute(query.order_by(links.c.serial.desc()).limit(limit)))


def revoke(connection: sa.Connection, project: str, audit_id: str, link_id: str) -> bool:
    change = links.update().where(_of_audit(project, audit_id), links.c.id == link_id)
    first_revoked_at = sa.func.coalesce(links.c.revoked_at, Now())
    return connection.execute(change.values(revoked_at=first_revoked_at)).rowcount > 0


def find_working_in_any_project(connection: sa.Connection, digest: str) -> Row | None:
    """For a visitor, who has only the token. The row has its audit's `project`."""
    query = sa.select(links, audits.c.project).join(audits, audits.c.id == links.c.audit_id)
    works = links.c.revoked_at.is_(None), links.c.expires_at > Now(), audits.c.erased_at.is_(None)
    maker_has_ended = sa.exists().where(api_keys.c.id == links.c.created_by, ~KEY_WORKS)
    return connection.execute(query.where(links.c.hash == digest, *works, ~maker_has_ended)).first()
