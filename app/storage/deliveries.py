"""Outgoing events, and the attempts to deliver them."""

from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from app.storage.conditions import optional_filters, owned_by
from app.storage.database import Now, from_now
from app.storage.schema import Row, deliveries, delivery_attempts

_WITH_TIME_LEFT = sa.select(deliveries, (deliveries.c.give_up_at - Now()).label("ms_left"))


def _is_delivery(project: str, delivery_id: str) -> sa.ColumnElement[bool]:
    return sa.and_(deliveries.c.project == project, deliveries.c.id == delivery_id)


def _pending(give_up_seconds: float) -> dict[str, Any]:
    return {"status": "pending", "failures": 0, "give_up_at": from_now(give_up_seconds)}


def insert(
    connection: sa.Connection,
    project: str,
    values: Mapping[str, str | None],
    give_up_seconds: float,
) -> None:
    statement = deliveries.insert().values(created_at=Now(), **_pending(give_up_seconds))
    connection.execute(statement, {**values, "project": project})


def restart(
    connection: sa.Connection, project: str, delivery_id: str, give_up_seconds: float
) -> None:
    update(connection, project, delivery_id, **_pending(give_up_seconds))


def update(connection: sa.Connection, project: str, delivery_id: str, **values: Any) -> None:
    connection.execute(deliveries.update().where(_is_delivery(project, delivery_id)).values(values))


def find(connection: sa.Connection, project: str, delivery_id: str) -> Row | None:
    return connection.execute(_WITH_TIME_LEFT.where(_is_delivery(project, delivery_id))).first()


def newest(
    connection: sa.Connection,
    project: str,
    *,
    limit: int,
    audit_id: str | None = None,
    monitor: str | None = None,
    status: str | None = None,
    older_than: Row | None = None,
) -> list[Row]:
    """The project's deliveries, newest first. `older_than` is the last one of the page before."""
    filters = {
        deliveries.c.audit_id: audit_id,
        deliveries.c.monitor: monitor,
        deliveries.c.status: status,
    }
    query = deliveries.select().where(deliveries.c.project == project, *optional_filters(filters))
    if older_than is not None:
        query = query.where(deliveries.c.serial < older_than.serial)
    return list(connection.execute(query.order_by(deliveries.c.serial.desc()).limit(limit)))


def ids_about(
    connection: sa.Connection, project: str, audit_id: str | None = None, monitor: str | None = None
) -> list[str]:
    """The deliveries about one audit, or about one monitor."""
    about = deliveries.c.audit_id == audit_id, deliveries.c.monitor == monitor
    query = sa.select(deliveries.c.id).where(deliveries.c.project == project, *about)
    return list(connection.scalars(query))


def delete(connection: sa.Connection, project: str, delivery_id: str) -> None:
    connection.execute(deliveries.delete().where(_is_delivery(project, delivery_id)))


def attempts(connection: sa.Connection, project: str, delivery_ids: Sequence[str]) -> list[Row]:
    delivery_id = delivery_attempts.c.delivery_id
    query = delivery_attempts.select().where(
        delivery_id.in_(delivery_ids), owned_by(project, deliveries, delivery_id)
    )
    return list(connection.execute(query.order_by(delivery_attempts.c.serial)))


def find_in_any_project(connection: sa.Connection, delivery_id: str) -> Row | None:
    """For the worker, whose job names only the delivery's id."""
    return connection.execute(_WITH_TIME_LEFT.where(deliveries.c.id == delivery_id)).first()


def add_attempt_in_any_project(
    connection: sa.Connection, delivery_id: str, http_status: int | None, error: str | None
) -> None:
    """For the worker, after it has tried to send the event."""
    values = {"delivery_id": delivery_id, "http_status": http_status, "error": error}
    connection.execute(delivery_attempts.insert().values(at=Now(), **values))
