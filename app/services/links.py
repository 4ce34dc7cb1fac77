"""Links that open one audit's report without a key."""

import math
import secrets
import uuid
from typing import Any

import sqlalchemy as sa

from app.queries import PageQuery
from app.services import documents, paging
from app.services.audits import stored
from app.services.context import Context
from app.services.keys import KEY_WORKS, Caller, secret_digest
from app.services.paging import Document
from app.storage.database import Now, now
from app.storage.rows import Rows, insert, rows_in_any_project, rows_of
from app.storage.schema import Row, api_keys, audits, share_links
from bop_audit.errors import NotFound
from bop_audit.schemas.access import LinkRequest


def create_link(
    context: Context, caller: Caller, audit_id: str, wanted: LinkRequest, prefix: str
) -> dict[str, Any]:
    """A new link, whose `url` is `prefix` and then its token."""
    stored.get_succeeded(context, caller.project, audit_id)
    token = secrets.token_hex(32)
    with context.database.write() as connection:
        link = insert(
            connection,
            share_links,
            id=str(uuid.uuid4()),
            audit_id=audit_id,
            hash=secret_digest(token),
            min_group_size=wanted.min_group_size,
            created_by=caller.name,
            created_at=(at := now(connection)),
            expires_at=min(at + 1000 * wanted.expires_in, caller.expires_at or math.inf),
        )
    return _describe(link) | {"url": prefix + token}


def _describe(link: Row) -> dict[str, Any]:
    return documents.columns(
        link, "id", "min_group_size", "created_at", "created_by", "expires_at", "revoked_at"
    )


def list_links(context: Context, project: str, audit_id: str, query: PageQuery) -> Document:
    with context.database.read() as connection:
        return paging.newest(_links_of(connection, project, audit_id), query, _describe)


def revoke_link(context: Context, project: str, audit_id: str, link_id: str) -> None:
    with context.database.write() as connection:
        link = _links_of(connection, project, audit_id).where(id=link_id)
        if not link.update(revoked_at=sa.func.coalesce(share_links.c.revoked_at, Now())):
            raise NotFound("link_not_found", "This audit has no link with this id: see its list.")


def link_with(context: Context, token: str) -> Row:
    """For a visitor, who has only the token. The row has its audit's `project`."""
    works = (
        share_links.c.expires_at > Now(),
        audits.c.id == share_links.c.audit_id,
        audits.c.erased_at.is_(None),
        ~sa.exists().where(api_keys.c.id == share_links.c.created_by, ~KEY_WORKS),
    )
    with context.database.read() as connection:
        known = rows_in_any_project(connection, share_links, hash=secret_digest(token))
        link = known.where(*works, revoked_at=None).with_columns(audits.c.project).first()
    if link is None:
        raise NotFound(
            "link_not_found",
            "This link is cut short, has expired or was revoked. Ask its sender for a new one.",
        )
    return link


def _links_of(connection: sa.Connection, project: str, audit_id: str) -> Rows:
    stored.require_audit(connection, project, audit_id)
    return rows_of(connection, project, share_links, audit_id=audit_id)
