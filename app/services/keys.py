"""API keys, and who a caller is."""

import hashlib
import re
import secrets
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import sqlalchemy as sa

from app.config.sections import NAME_PATTERN
from app.queries import PageQuery
from app.services import documents, paging
from app.services.context import Context
from app.services.paging import Document
from app.services.releases.signoffs import lineage
from app.storage.database import Lock, Now, hold, now
from app.storage.rows import insert, rows_in_any_project, rows_of
from app.storage.schema import Row, api_keys
from bop_audit.errors import Forbidden, Invalid, NotFound, Unauthenticated, spec_error
from bop_audit.schemas.access import KeyRequest

_ID = r"[0-9a-f]{12}"
KEY_WORKS = sa.and_(
    api_keys.c.revoked_at.is_(None),
    api_keys.c.expires_at.is_(None) | (api_keys.c.expires_at > Now()),
)


class Role(StrEnum):
    READ = "read"
    REVIEW = "review"
    WRITE = "write"
    ADMIN = "admin"


@dataclass(frozen=True)
class Caller:
    project: str
    role: Role
    name: str | None
    expires_at: int | None = None

    further_roles: frozenset[Role] = frozenset()  # a person may be in several groups

    def may(self, role: Role) -> bool:
        """Every role reads, and `admin` does all. `write` and `review` exclude each other."""
        return role == Role.READ or bool({self.role, *self.further_roles} & {role, Role.ADMIN})

    @property
    def sharing_role(self) -> Role:
        """Reports are shared by those who write, and by those who review."""
        return Role.REVIEW if self.may(Role.REVIEW) else Role.WRITE

    def require(self, role: Role) -> None:
        if not self.may(role):
            raise Forbidden(
                "role_too_low",
                f"This needs the role `{role}`, and you have `{self.role}`. Ask the operator for "
                "it.",
            )


def secret_digest(secret: str) -> str:
    # A key or a link has 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


def create_key(context: Context, maker: Caller, wanted: KeyRequest) -> dict[str, Any]:
    """A new key of the maker's project, with its secret."""
    if not re.fullmatch(NAME_PATTERN, maker.project):
        raise Invalid(
            "invalid_project",
            "A project's name starts with a letter or digit, and has up to 64 letters, digits, "
            "dots, dashes and underscores.",
        )
    key_id = secrets.token_hex(6)
    key = f"bop_{key_id}_{secrets.token_hex(32)}"
    with context.database.write() as connection:
        # Otherwise a key that is made while its maker is revoked would outlive the revocation.
        hold(connection, Lock.KEYS, maker.project.encode())
        parent = rows_of(connection, maker.project, api_keys, id=maker.name).first()
        if parent and parent.revoked_at is not None:
            raise Unauthenticated("invalid_key", "This key has just been revoked.")
        expires_at = documents.expiry(wanted.expires_at, now(connection)) or maker.expires_at
        if expires_at and maker.expires_at and expires_at > maker.expires_at:
            raise spec_error(
                "A key cannot outlast the one that makes it. Leave `expires_at` out, or give one "
                f"up to {documents.timestamp(maker.expires_at)}.",
                "/expires_at",
                "invalid_expiry",
            )
        row = insert(
            connection,
            api_keys,
            project=maker.project,
            created_at=Now(),
            id=key_id,
            hash=secret_digest(key),
            role=wanted.role,
            name=wanted.name,
            created_by=maker.name,
            expires_at=expires_at,
        )
    return describe(row) | {"key": key}


def operator_of(project: str) -> Caller:
    """Whoever runs a command beside the database, and so needs no key."""
    return Caller(project, Role.ADMIN, None)


def describe(key: Row) -> dict[str, Any]:
    return documents.columns(
        key, "id", "project", "role", "name", "created_at", "created_by", "expires_at", "revoked_at"
    )


def list_keys(context: Context, project: str, query: PageQuery) -> Document:
    with context.database.read() as connection:
        keys = rows_of(connection, project, api_keys)
        return paging.newest(keys, query, describe, order=("created_at", "id"))


def makers_in(connection: sa.Connection, project: str) -> dict[str, str | None]:
    """For each of the project's keys, the id of the one that made it."""
    return {key.id: key.created_by for key in rows_of(connection, project, api_keys).all()}


def revoke_key(
    context: Context, project: str, key_id: str, *, keep_descendants: bool = False
) -> list[str]:
    """Revoke a key and all that descend from it. Returns the ids of those that had not been."""
    with context.database.write() as connection:
        hold(connection, Lock.KEYS, project.encode())
        makers = makers_in(connection, project)
        if key_id not in makers:
            raise NotFound(
                "key_not_found", "Your project has no key with this id: see GET /v1/keys."
            )
        family = [each for each in makers if key_id in lineage(each, makers)]
        is_doomed = api_keys.c.id.in_([key_id] if keep_descendants else family)
        doomed = rows_of(connection, project, api_keys, revoked_at=None).where(is_doomed)
        return [key.id for key in doomed.update(revoked_at=Now())]


def keys_in_any_project(context: Context) -> list[Row]:
    with context.database.read() as connection:
        return rows_in_any_project(connection, api_keys).all("created_at")


def revoke_in_any_project(
    context: Context, id_or_key: str, *, keep_descendants: bool = False
) -> list[str]:
    named = re.fullmatch(rf"(?:bop_)?({_ID})(?:_[0-9a-f]+)?", id_or_key)
    for key in keys_in_any_project(context):
        if named and key.id == named[1]:
            return revoke_key(context, key.project, key.id, keep_descendants=keep_descendants)
    raise NotFound("key_not_found", "No key has that id: see `bop-audit keys list`.")


def caller_with(context: Context, key: str) -> Caller | None:
    with context.database.read() as connection:
        return working_key(connection, hash=secret_digest(key))


def working_key(connection: sa.Connection, **known: str) -> Caller | None:
    row = rows_in_any_project(connection, api_keys, **known).where(KEY_WORKS).first()
    return Caller(row.project, Role(row.role), row.id, row.expires_at) if row else None


def any_key_made(context: Context) -> bool:
    """A revoked key keeps its row, so that revoking the last one does not open the service."""
    with context.database.read() as connection:
        return rows_in_any_project(connection, api_keys).first() is not None
