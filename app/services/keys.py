"""API keys, and who a caller is."""

import hashlib
import re
import secrets
from dataclasses import dataclass
from enum import StrEnum

from app.config.sections import NAME_PATTERN
from app.services.context import Context
from app.storage import api_keys
from app.storage.schema import Row
from bop_audit.errors import Forbidden, Invalid, NotFound


class Role(StrEnum):
    """Each role may do everything that the roles before it may."""

    READ = "read"
    WRITE = "write"
    ADMIN = "admin"


@dataclass(frozen=True)
class Caller:
    project: str
    role: Role
    name: str | None

    def require(self, role: Role) -> None:
        ranks = list(Role)
        if ranks.index(self.role) < ranks.index(role):
            raise Forbidden(
                "role_too_low",
                f"This needs a key with the role `{role}`, and yours has `{self.role}`. "
                "Ask the operator for one.",
            )


def _digest(key: str) -> str:
    # A key has 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(key.encode()).hexdigest()


def create_key(context: Context, *, project: str, role: Role) -> str:
    if not re.fullmatch(NAME_PATTERN, project):
        raise Invalid(
            "invalid_project",
            "A project's name starts with a letter or digit, and has up to 64 letters, digits, "
            "dots, dashes and underscores.",
        )
    key_id = secrets.token_hex(6)
    key = f"bop_{key_id}_{secrets.token_hex(32)}"
    with context.database.write() as connection:
        api_keys.insert(connection, key_id, _digest(key), project, role.value)
    return key


def list_keys(context: Context) -> list[Row]:
    with context.database.read() as connection:
        return api_keys.list_all(connection)


def revoke_key(context: Context, id_or_key: str) -> None:
    found = re.fullmatch(r"(?:bop_)?([0-9a-f]{12})(?:_[0-9a-f]+)?", id_or_key)
    with context.database.write() as connection:
        if not (found and api_keys.revoke(connection, found[1])):
            raise NotFound("key_not_found", "No key has that id: see `bop-audit keys list`.")


def caller_with(context: Context, key: str) -> Caller | None:
    with context.database.read() as connection:
        row = api_keys.find_unrevoked(connection, _digest(key))
    return Caller(row.project, Role(row.role), row.id) if row else None


def any_key_made(context: Context) -> bool:
    with context.database.read() as connection:
        return api_keys.any_made(connection)
