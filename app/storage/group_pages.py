"""An audit's groups, as compressed pages of `POSITION JSON` lines.

A row for each group would take minutes to write for the largest audits. Each page holds groups
of one finding, so a filtered list reads as few pages as a plain one. The slices that a result
does not list are kept the same way, as groups of a coarser kind.
"""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import sqlalchemy as sa
import zstandard

from app.storage.rows import Condition, rows_of
from app.storage.schema import Row

_NO_FINDING = "none"
FINDINGS = ("certified", "inconclusive", "violated", _NO_FINDING)
PAGE_SIZE = 256


class Page(NamedTuple):
    finding: str
    last_position: int
    lines: bytes


def pack(groups: Iterable[tuple[str | None, bytes]], start: int = 0) -> list[Page]:
    """Split findings with their JSON into pages, from `start` on. Each line keeps its position."""
    open_pages: dict[str, list[bytes]] = defaultdict(list)

    def closed(finding: str) -> Page:
        lines = open_pages.pop(finding)
        last_position = int(lines[-1].partition(b" ")[0])
        return Page(finding, last_position, zstandard.compress(b"\n".join(lines), level=1))

    pages = []
    for position, (found, group) in islice(enumerate(groups), start, None):
        finding = found or _NO_FINDING
        open_pages[finding].append(b"%d %b" % (position, group))
        if len(open_pages[finding]) == PAGE_SIZE:
            pages.append(closed(finding))
    return [*pages, *map(closed, list(open_pages))]


def unpack(
    next_page: Callable[[str, int], Page | None], findings: Sequence[str], start: int = 0
) -> Iterator[tuple[int, bytes]]:
    """Positions and JSON of the groups from `start` on, fetching pages only as needed."""

    def of_finding(finding: str) -> Iterator[tuple[int, bytes]]:
        wanted = start
        while page := next_page(finding, wanted):
            for line in zstandard.decompress(page.lines).split(b"\n"):
                position, _, group = line.partition(b" ")
                if int(position) >= wanted:
                    yield int(position), group
            wanted = page.last_position + 1

    return heapq.merge(*map(of_finding, findings))


def groups_in(pages: Sequence[Page]) -> Iterator[bytes]:
    """The JSON of every group, in result order, from all of an audit's pages."""
    in_order = sorted(pages, key=lambda page: page.last_position)
    left = {name: iter([page for page in in_order if page.finding == name]) for name in FINDINGS}
    return (group for _, group in unpack(lambda finding, _: next(left[finding], None), FINDINGS))


def store(connection: sa.Connection, table: sa.Table, audit: Row, pages: Sequence[Page]) -> None:
    if pages:
        rows = [{"audit_id": audit.id, **page._asdict()} for page in pages]
        connection.execute(table.insert(), rows)


def read(
    connection: sa.Connection,
    table: sa.Table,
    audit: Row,
    *conditions: Condition,
    limit: int | None = None,
) -> list[Page]:
    """The audit's pages in `group_pages` or in `slice_pages`, in order."""
    pages = rows_of(connection, audit.project, table, audit_id=audit.id).where(*conditions)
    found = pages.with_columns("lines").all("last_position", limit=limit)
    return [Page(row.finding, row.last_position, row.lines) for row in found]
