"""Checks of a registry's versions. Each event, request or version found by a sweep adds one."""

from typing import Any

import sqlalchemy as sa

from app.storage.conditions import optional_filters
from app.storage.database import Now, upsert
from app.storage.schema import Row
from app.storage.schema import registry_checks as checks
from bop_audit.schemas.registry import ALIAS_ONLY, OPEN, full_name

_WITH_AGE = sa.select(checks, (Now() - checks.c.created_at).label("age_ms"))


def insert(connection: sa.Connection, project: str, **values: Any) -> Row | None:
    """The new check, or None if the same cause, such as one event, has added a check before."""
    statement = upsert(connection.dialect.name, checks).values(
        project=project, status="queued", created_at=Now(), **values
    )
    return connection.execute(statement.on_conflict_do_nothing().returning(checks)).first()


def update(connection: sa.Connection, project: str, check_id: str, **values: Any) -> None:
    change = checks.update().where(checks.c.project == project, checks.c.id == check_id)
    connection.execute(change.values(values))


def _of_registry(project: str, registry: str) -> sa.Select[*tuple[Any, ...]]:
    return _WITH_AGE.where(checks.c.project == project, checks.c.registry == registry)


def find(connection: sa.Connection, project: str, registry: str, check_id: str) -> Row | None:
    query = _of_registry(project, registry).where(checks.c.id == check_id)
    return connection.execute(query).first()


def newest(
    connection: sa.Connection,
    project: str,
    registry: str,
    *,
    limit: int,
    model: str | None = None,
    version: str | None = None,
    older_than: Row | None = None,
) -> list[Row]:
    """The project's checks, newest first. `older_than` is the last check of the page before."""
    filters = {checks.c.model: model, checks.c.version: version}
    query = _of_registry(project, registry).where(*optional_filters(filters))
    if older_than is not None:
        query = query.where(checks.c.serial < older_than.serial)
    return list(connection.execute(query.order_by(checks.c.serial.desc()).limit(limit)))


def audited(connection: sa.Connection, check: Row) -> list[Row]:
    """The checks of the same model as this one that led to an audit, oldest first."""
    query = _of_registry(check.project, check.registry).where(
        checks.c.workspace == check.workspace,
        checks.c.model == check.model,
        checks.c.audit_id.is_not(None),
    )
    return list(connection.execute(query.order_by(checks.c.serial)))


def of_name(connection: sa.Connection, project: str, name: str, version: str) -> list[Row]:
    """Every registry's checks of a version, by the model's name in audits, oldest first."""
    if not version.isdecimal():  # PostgreSQL could not even compare some texts
        return []
    query = _WITH_AGE.where(
        checks.c.project == project,
        checks.c.model.in_([name, name.partition("/")[2]]),
        checks.c.version == version,
    )
    found = connection.execute(query.order_by(checks.c.serial))
    return [check for check in found if full_name(check.workspace, check.model) == name]


# The operator may move a registry to another project. Its earlier checks stay with the old
# project, and the worker must still finish them and must not repeat them.


def of_version_in_any_project(
    connection: sa.Connection, registry: str, workspace: str, model: str, version: str
) -> list[Row]:
    """For the worker: the checks that set out to audit one version of a model, oldest first."""
    query = _WITH_AGE.where(
        checks.c.registry == registry,
        checks.c.workspace == workspace,
        checks.c.model == model,
        checks.c.version == version,
        checks.c.cause.not_in(ALIAS_ONLY),
    )
    return list(connection.execute(query.order_by(checks.c.serial)))


def created_at_in_any_project(
    connection: sa.Connection, registry: str, workspace: str, version: str, created_at: int
) -> list[Row]:
    """For the worker: the checks of a version by its number and creation time, under any name."""
    query = checks.select().where(
        checks.c.registry == registry,
        checks.c.workspace == workspace,
        checks.c.version == version,
        checks.c.version_created_at == created_at,
    )
    return list(connection.execute(query))


def with_expired_alias_in_any_project(connection: sa.Connection) -> list[Row]:
    return list(connection.execute(checks.select().where(checks.c.alias_expires_at <= Now())))


def workspaces_in_any_project(connection: sa.Connection, registry: str) -> list[str]:
    """For the worker: the workspaces in which a check has found its version."""
    query = sa.select(checks.c.workspace).where(
        checks.c.registry == registry, checks.c.version_created_at.is_not(None)
    )
    return list(connection.scalars(query.distinct()))


def still_open_in_any_project(connection: sa.Connection, registry: str, model: str) -> list[Row]:
    """For the worker: the unfinished checks of all models of this name, oldest first."""
    query = _WITH_AGE.where(
        checks.c.registry == registry, checks.c.model == model, checks.c.status.in_(OPEN)
    )
    return list(connection.execute(query.order_by(checks.c.serial)))
