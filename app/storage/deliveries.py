"""Outgoing events, and the attempts to deliver them."""

from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from app.storage.database import Now, from_now
from app.storage.schema import Row, deliveries, delivery_attempts


def _pending(give_up_seconds: float) -> dict[str, Any]:
    return {"status": "pending", "failures": 0, "give_up_at": from_now(give_up_seconds)}


def insert(connection: sa.Connection, values: Mapping[str, str], give_up_seconds: float) -> None:
    statement = deliveries.insert().values(created_at=Now(), **_pending(give_up_seconds))
    connection.execute(statement, values)


def restart(connection: sa.Connection, delivery_id: str, give_up_seconds: float) -> None:
    update(connection, delivery_id, **_pending(give_up_seconds))


def update(connection: sa.Connection, delivery_id: str, **values: Any) -> None:
    connection.execute(deliveries.update().where(deliveries.c.id == delivery_id).values(values))


def find(connection: sa.Connection, delivery_id: str) -> Row | None:
    time_left = (deliveries.c.give_up_at - Now()).label("ms_left")
    query = sa.select(deliveries, time_left).where(deliveries.c.id == delivery_id)
    return connection.execute(query).first()


def newest(
    connection: sa.Connection, equal: Mapping[str, str | None], older_than: Row | None, limit: int
) -> list[Row]:
    query = deliveries.select().where(
        *(deliveries.c[name] == value for name, value in equal.items() if value is not None)
    )
    if older_than is not None:
        query = query.where(deliveries.c.serial < older_than.serial)
    return list(connection.execute(query.order_by(deliveries.c.serial.desc()).limit(limit)))


def ids_of_audit(connection: sa.Connection, audit_id: str) -> list[str]:
    query = sa.select(deliveries.c.id).where(deliveries.c.audit_id == audit_id)
    return list(connection.scalars(query))


def delete(connection: sa.Connection, delivery_id: str) -> None:
    connection.execute(deliveries.delete().where(deliveries.c.id == delivery_id))


def add_attempt(
    connection: sa.Connection, delivery_id: str, http_status: int | None, error: str | None
) -> None:
    values = {"delivery_id": delivery_id, "http_status": http_status, "error": error}
    connection.execute(delivery_attempts.insert().values(at=Now(), **values))


def attempts(connection: sa.Connection, delivery_ids: Sequence[str]) -> list[Row]:
    query = delivery_attempts.select().where(delivery_attempts.c.delivery_id.in_(delivery_ids))
    return list(connection.execute(query.order_by(delivery_attempts.c.serial)))
