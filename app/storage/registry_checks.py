"""Checks of a registry's versions. Each event, request or version found by a sweep adds one."""

from typing import Any

import sqlalchemy as sa

from app.storage.database import Now
from app.storage.rows import Condition, rows_in_any_project, rows_of
from app.storage.schema import Row
from app.storage.schema import registry_checks as checks
from bop_audit.schemas.registry import full_name

_AGE = (Now() - checks.c.created_at).label("age_ms")


def update(connection: sa.Connection, check: Row, **values: Any) -> None:
    rows_of(connection, check.project, checks, id=check.id).update(**values)


def of_name(connection: sa.Connection, project: str, name: str, version: str) -> list[Row]:
    """Every registry's checks of a version, by the model's name in audits, oldest first."""
    is_named = checks.c.model.in_([name, name.partition("/")[2]])
    found = rows_of(connection, project, checks, version=version).where(is_named).with_columns(_AGE)
    return [each for each in found.all("serial") if full_name(each.workspace, each.model) == name]


def of_registry(
    connection: sa.Connection, registry: str, *conditions: Condition, **values: object
) -> list[Row]:
    """For the worker: a registry's checks in any project, oldest first.

    The operator may move a registry to another project. Its earlier checks stay with the old
    project, and the worker must still finish them and must not repeat them.
    """
    found = rows_in_any_project(connection, checks, registry=registry, **values)
    return found.where(*conditions).with_columns(_AGE).all("serial")
