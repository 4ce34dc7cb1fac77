"""Parts of WHERE clauses that several tables share."""

from collections.abc import Mapping

import sqlalchemy as sa


def owned_by(
    project: str, owners: sa.Table, owner_id: sa.ColumnElement[str]
) -> sa.ColumnElement[bool]:
    """Scope a table that has no project column: `owner_id` must name one of the project's rows.

    For example, a tally belongs to the project of its audit, so its `owners` are the audits.
    """
    return sa.exists().where(owners.c.id == owner_id, owners.c.project == project)


def optional_filters(
    wanted: Mapping[sa.Column[str], str | None],
) -> list[sa.ColumnElement[bool]]:
    """A list's filters, where None means any value. The project must never be passed here."""
    return [column == value for column, value in wanted.items() if value is not None]
