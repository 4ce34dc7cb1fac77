"""Lists a page at a time. A cursor names the last item of the page before, or is a position."""

import re
from collections.abc import Callable
from typing import Any

from app.queries import PageQuery
from app.storage.schema import Row
from bop_audit.errors import Invalid


def page(
    rows: list[Row], query: PageQuery, describe: Callable[[Row], Any], cursor_column: str = "id"
) -> dict[str, Any]:
    """The reply for `rows`. Fetch one more than `query.limit`, to learn whether more follow."""
    shown = rows[: query.limit]
    cursor = str(getattr(shown[-1], cursor_column)) if len(rows) > len(shown) else None
    return {"items": [describe(row) for row in shown], "next_cursor": cursor}


def last_row(query: PageQuery, find: Callable[[str], Row | None]) -> Row | None:
    """The last row of the page before, or None on the first page."""
    if query.cursor is None:
        return None
    if query.cursor.isprintable() and (row := find(query.cursor)):  # PostgreSQL refuses a NUL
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
