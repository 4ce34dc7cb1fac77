"""Checks of a registry's versions: one row for each event, sweep find or request."""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from app.storage.database import Now, upsert
from app.storage.schema import Row
from app.storage.schema import registry_checks as checks
from bop_audit.schemas.registry import OPEN


def insert(connection: sa.Connection, **values: Any) -> Row | None:
    """None if its cause has been seen before."""
    statement = upsert(connection.dialect.name, checks).values(
        status="queued", created_at=Now(), **values
    )
    return connection.execute(statement.on_conflict_do_nothing().returning(checks)).first()


def update(connection: sa.Connection, check_id: str, **values: Any) -> None:
    connection.execute(checks.update().where(checks.c.id == check_id).values(values))


def _matching(equal: Mapping[str, object]) -> sa.Select[*tuple[Any, ...]]:
    age = (Now() - checks.c.created_at).label("age_ms")
    return sa.select(checks, age).where(
        *(checks.c[name] == value for name, value in equal.items() if value is not None)
    )


def newest(
    connection: sa.Connection,
    equal: Mapping[str, object],
    *,
    older_than: Row | None = None,
    limit: int | None = None,
) -> list[Row]:
    query = _matching(equal).order_by(checks.c.serial.desc()).limit(limit)
    if older_than is not None:
        query = query.where(checks.c.serial < older_than.serial)
    return list(connection.execute(query))


def still_open(connection: sa.Connection, registry: str, model: str) -> list[Row]:
    query = _matching({"registry": registry, "model": model}).where(checks.c.status.in_(OPEN))
    return list(connection.execute(query.order_by(checks.c.serial)))
