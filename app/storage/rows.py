"""Queries that are scoped to a project when they are built.

`rows_of` puts the project in the WHERE clause, so another project's row is never read or changed.
Only the worker, `verify` and the look-up of a secret use `rows_in_any_project`.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import sqlalchemy as sa

from app.storage.schema import Row, UserText

Condition = sa.ColumnElement[bool]


@dataclass(frozen=True)
class Rows:
    """The rows of a table that meet some conditions. Binary columns are read only on request."""

    connection: sa.Connection
    table: sa.Table
    conditions: tuple[Condition, ...] = ()
    extra_columns: tuple[sa.ColumnElement[Any], ...] = ()

    def where(self, *conditions: Condition, **values: object) -> Self:
        """Those that also meet the conditions and have these values. None matches only NULL."""
        equal = (_equal(self.table.c[name], value) for name, value in values.items())
        return replace(self, conditions=(*self.conditions, *conditions, *equal))

    def with_columns(self, *columns: str | sa.ColumnElement[Any]) -> Self:
        """Also read these expressions, or the binary columns of these names."""
        added = (self.table.c[each] if isinstance(each, str) else each for each in columns)
        return replace(self, extra_columns=(*self.extra_columns, *added))

    def all(self, *order: Any, limit: int | None = None) -> list[Row]:
        query = sa.select(*_plain_columns(self.table), *self.extra_columns).where(*self.conditions)
        return list(self.connection.execute(query.order_by(*order).limit(limit)))

    def first(self, *order: Any) -> Row | None:
        return next(iter(self.all(*order, limit=1)), None)

    def one(self) -> Row:
        """A row that is known to exist."""
        [row] = self.all()
        return row

    def scalar(self, expression: sa.ColumnElement[Any]) -> Any:
        """One value, such as a count or a single row's column."""
        query = sa.select(expression).select_from(self.table).where(*self.conditions)
        return self.connection.scalar(query)

    def update(self, **values: Any) -> list[Row]:
        """The rows as they are after the change."""
        change = self.table.update().where(*self.conditions).values(values)
        return list(self.connection.execute(change.returning(*_plain_columns(self.table))))

    def delete(self) -> int:
        return self.connection.execute(self.table.delete().where(*self.conditions)).rowcount


def rows_of(connection: sa.Connection, project: str, table: sa.Table, **values: object) -> Rows:
    """The project's rows with these values.

    A table without a project column belongs to the project of the row that it refers to.
    """
    if "project" in table.c:
        return Rows(connection, table).where(project=project, **values)
    [key] = table.foreign_keys
    is_owned = sa.exists().where(key.column == key.parent, key.column.table.c.project == project)
    return Rows(connection, table).where(is_owned, **values)


def rows_in_any_project(connection: sa.Connection, table: sa.Table, **values: object) -> Rows:
    return Rows(connection, table).where(**values)


def insert(connection: sa.Connection, table: sa.Table, **values: Any) -> Row:
    statement = table.insert().values(values).returning(*_plain_columns(table))
    return connection.execute(statement).one()


def _equal(column: sa.ColumnElement[Any], value: object) -> Condition:
    if isinstance(value, str) and "\0" in value and not isinstance(column.type, UserText):
        return sa.false()  # PostgreSQL can neither hold a NUL nor compare with one
    return column == value


def _plain_columns(table: sa.Table) -> list[sa.Column[Any]]:
    return [column for column in table.c if not isinstance(column.type, sa.LargeBinary)]
