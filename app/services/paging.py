"""Lists a page at a time. A cursor names the last item of the page before, or is a position."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import sqlalchemy as sa

from app.queries import PageQuery
from app.storage.rows import Condition, Rows
from app.storage.schema import Row
from bop_audit.errors import Invalid

Document = dict[str, Any]


def newest(
    rows: Rows,
    query: PageQuery,
    describe: Callable[[Row], Any],
    *conditions: Condition,
    order: Sequence[str] = ("serial",),
    key: str = "id",
    **filters: str | None,
) -> Document:
    """A page of the rows that meet the conditions, from the last in `order` backwards.

    A filter is a column's value, or None for any. The column `key` serves as the cursor.
    """
    columns = [rows.table.c[name] for name in order]
    given = {name: value for name, value in filters.items() if value is not None}
    matching = rows.where(*conditions, **given)
    if last := last_row(rows, query, key):
        position = tuple(getattr(last, name) for name in order)
        matching = matching.where(sa.tuple_(*columns) < position)
    found = matching.all(*map(sa.desc, columns), limit=query.limit + 1)
    return page(found, query, describe, key)


def page(
    rows: list[Row], query: PageQuery, describe: Callable[[Row], Any], key: str = "id"
) -> Document:
    """The reply for `rows`. Fetch one more than `query.limit`, to learn whether more follow."""
    shown = rows[: query.limit]
    cursor = getattr(shown[-1], key) if len(rows) > len(shown) else None
    return {"items": [describe(row) for row in shown], "next_cursor": cursor}


def last_row(rows: Rows, query: PageQuery, key: str = "id") -> Row | None:
    """The last row of the page before, or None on the first page."""
    if query.cursor is None:
        return None
    if row := rows.where(**{key: query.cursor}).first():
        return row
    raise _bad_cursor()


def position(query: PageQuery) -> int:
    """Where the page starts, in a list whose cursors are numbers. The first page has 0."""
    if query.cursor is not None and not re.fullmatch(r"[0-9]{1,9}", query.cursor):
        raise _bad_cursor()
    return int(query.cursor or 0)


def _bad_cursor() -> Invalid:
    return Invalid(
        "invalid_cursor", "`cursor` must be the `next_cursor` of an earlier page of this list."
    )
