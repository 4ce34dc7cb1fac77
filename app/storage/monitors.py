"""Monitors and their batches. Every query of a batch goes by an index, however many there are."""

from collections.abc import Mapping, Sequence
from typing import Any

import orjson
import sqlalchemy as sa

from app.storage.conditions import optional_filters, owned_by
from app.storage.database import Lock, hold
from app.storage.schema import Row, chain, monitor_batches, monitors

_WITHOUT_STATE = [column for column in monitors.c if column.name != "state"]
_BATCHES = monitor_batches.c
_WITHOUT_FILES = [column for column in _BATCHES if column.name not in ("tally", "point")]


def _named(project: str, name: str) -> sa.ColumnElement[bool]:
    return sa.and_(monitors.c.project == project, monitors.c.name == name)


def _of_monitor(project: str, monitor_id: str) -> sa.ColumnElement[bool]:
    in_project = owned_by(project, monitors, sa.literal(monitor_id))
    return sa.and_(_BATCHES.monitor_id == monitor_id, in_project)


def find(
    connection: sa.Connection, project: str, name: str, *, with_state: bool = False
) -> Row | None:
    query = monitors.select() if with_state else sa.select(*_WITHOUT_STATE)
    return connection.execute(query.where(_named(project, name))).first()


def lock(connection: sa.Connection, project: str, name: str) -> None:
    """No other transaction makes or changes this monitor until this one has ended."""
    hold(connection, Lock.MONITOR, orjson.dumps([project, name]))


def insert(connection: sa.Connection, project: str, values: Mapping[str, Any]) -> Row:
    statement = monitors.insert().returning(*_WITHOUT_STATE)
    return connection.execute(statement, {**values, "project": project}).one()


def update(connection: sa.Connection, project: str, name: str, /, **values: Any) -> Row | None:
    statement = monitors.update().where(_named(project, name)).values(values)
    return connection.execute(statement.returning(*_WITHOUT_STATE)).first()


def newest(
    connection: sa.Connection,
    project: str,
    *,
    limit: int,
    model_name: str | None = None,
    verdict: str | None = None,
    older_than: Row | None = None,
) -> list[Row]:
    """The project's monitors, newest first. `older_than` is the last one of the page before."""
    filters = optional_filters({monitors.c.model_name: model_name, monitors.c.verdict: verdict})
    query = sa.select(*_WITHOUT_STATE).where(monitors.c.project == project, *filters)
    if older_than is not None:
        query = query.where(monitors.c.serial < older_than.serial)
    return list(connection.execute(query.order_by(monitors.c.serial.desc()).limit(limit)))


def insert_batch(connection: sa.Connection, values: Mapping[str, Any]) -> None:
    """Store a batch of a monitor that this transaction has locked and found."""
    connection.execute(monitor_batches.insert(), values)


def batch_with_id(
    connection: sa.Connection, project: str, monitor_id: str, batch: str
) -> Row | None:
    """The batch that was counted under this id, with its tally."""
    query = sa.select(_BATCHES.tally).where(_of_monitor(project, monitor_id))
    query = query.where(_BATCHES.batch == batch, _BATCHES.number.is_not(None))
    return connection.execute(query).first()


def batch_with_content(
    connection: sa.Connection, project: str, monitor_id: str, fingerprints: list[str]
) -> Row | None:
    query = sa.select(*_WITHOUT_FILES).where(_of_monitor(project, monitor_id))
    return connection.execute(query.where(_BATCHES.fingerprint.in_(fingerprints))).first()


def batches(
    connection: sa.Connection, project: str, monitor_id: str, *, last: int, limit: int
) -> list[Row]:
    """Counted batches, from the one numbered `last` backwards."""
    query = sa.select(*_WITHOUT_FILES).where(_of_monitor(project, monitor_id))
    query = query.where(_BATCHES.number.between(last - limit + 1, last))
    return list(connection.execute(query.order_by(_BATCHES.number.desc())))


def points(
    connection: sa.Connection, project: str, monitor_id: str, numbers: Sequence[int]
) -> dict[int, bytes]:
    query = sa.select(_BATCHES.number, _BATCHES.point).where(_of_monitor(project, monitor_id))
    found = connection.execute(query.where(_BATCHES.number.in_(numbers)))
    return {row.number: row.point for row in found}


def delete_batches(connection: sa.Connection, project: str, monitor_id: str) -> None:
    connection.execute(monitor_batches.delete().where(_of_monitor(project, monitor_id)))


def find_in_any_project(connection: sa.Connection, monitor_id: str) -> Row | None:
    """For `verify`, like the functions below."""
    return connection.execute(monitors.select().where(monitors.c.id == monitor_id)).first()


def step_in_any_project(connection: sa.Connection, monitor_id: str, step: int) -> Row | None:
    query = monitor_batches.select().where(_BATCHES.monitor_id == monitor_id, _BATCHES.step == step)
    return connection.execute(query).first()


def count_steps_in_any_project(connection: sa.Connection, monitor_id: str) -> int:
    query = sa.select(sa.func.count()).where(_BATCHES.monitor_id == monitor_id)
    return connection.scalar(query) or 0


def unchained_in_any_project(connection: sa.Connection) -> list[str]:
    chained = sa.exists().where(chain.c.subject_id == monitors.c.id, chain.c.kind == "monitor")
    return list(connection.scalars(sa.select(monitors.c.id).where(~chained)))
