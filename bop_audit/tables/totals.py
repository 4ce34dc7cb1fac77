"""Refuse a last row that sums up the table, since it would be audited as one more person."""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

import polars as pl

from bop_audit.tables.faults import row_error
from bop_audit.tables.table import Batch, Table
from bop_audit.tables.values import as_text, with_point
from bop_audit.tally.shape import Shape

_TOTAL = re.compile(
    r"(grand |sub-? ?)?totals?|sum|all|overall|average|mean"
    r"|summe|gesamt(ergebnis)?|totale|totaal|total g[eé]n[eé]ral|итого|合计|合計"
)


def refusing_totals(table: Table, shape: Shape) -> Table:
    """The same table. Its last batch is held back until its last row has been looked at."""

    def batches() -> Iterator[Batch]:
        held = None
        for batch in table.batches():
            if batch.frame.height:
                if held:
                    yield held
                held = batch
        if held:
            _refuse_totals(table, held.frame.tail(1), shape)
            yield held

    return replace(table, batches=batches)


def _refuse_totals(table: Table, last: pl.DataFrame, shape: Shape) -> None:
    """The table is read again only if the last row's groups are empty, or say `Total` or such."""
    numbers = _number_roles(shape)
    cells = {role: _text(last, role, shape).item() for role in shape.group_roles}
    named = [r for r in shape.group_roles if _TOTAL.fullmatch(cells[r].lower().rstrip(":"))]
    if any(cells.values()) and not named:
        return
    cells |= {role: _text(last, role, shape).item() for role in numbers}
    if named:
        row = _stands_alone(table, cells, named, numbers, shape)
    else:
        row = _sums_the_rest(table, cells, numbers, shape)
    if row:
        raise row_error(
            "totals_row",
            "The last row looks like totals, not like a person. Delete it, and any subtotals. If "
            "it is a row of data, move it up.",
            None,
            [row],
        )


def _stands_alone(
    table: Table, cells: Mapping[str, str], named: list[str], numbers: list[str], shape: Shape
) -> int | None:
    """The last row's number, if no other row has its word, and none has one of its numbers."""
    rows, times = 0, dict.fromkeys([*named, *numbers], 0)
    for batch in table.batches():
        frame = batch.frame
        rows += frame.height
        for role in times:
            times[role] += int((_text(frame, role, shape) == cells[role]).sum())
    alone = all(any(times[role] == 1 for role in roles) for roles in (named, numbers))
    return rows if alone and rows > 2 else None


def _sums_the_rest(
    table: Table, cells: Mapping[str, str], numbers: list[str], shape: Shape
) -> int | None:
    """The last row's number, if each of its numbers is the sum of those above it."""
    try:
        claimed = {role: float(with_point(cells[role])) for role in numbers if cells[role]}
    except ValueError:
        return None
    # A row of zeros, ones and probabilities is an ordinary person whose groups are not known.
    if all(abs(number) <= 1 for number in claimed.values()):
        return None
    rows, sums = 0, dict.fromkeys(claimed, 0.0)
    for batch in table.batches():
        frame = batch.frame
        rows += frame.height
        for role in sums:
            values = _text(frame, role, shape).str.replace(",", ".").cast(pl.Float64, strict=False)
            sums[role] += float(values.sum())
    # The sums include the last row, and a spreadsheet may have rounded its numbers.
    adds_up = all(math.isclose(sums[role], 2 * claimed[role], rel_tol=1e-3) for role in sums)
    return rows if adds_up and rows > 2 else None


def _number_roles(shape: Shape) -> list[str]:
    roles = ("label", *shape.audited_roles, "score", "count")
    return [role for role in roles if role in shape.columns]


def _text(frame: pl.DataFrame, role: str, shape: Shape) -> pl.Series:
    if frame[role].dtype.is_nested():  # each class's probability, which no total row has
        return frame[role].is_not_null().cast(pl.String).replace("false", "")
    return as_text(frame[role], shape.columns[role]).fill_null("").str.strip_chars()
