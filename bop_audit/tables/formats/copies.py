"""A column that appears more than once, as after a join. It is read if its copies agree."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import polars as pl

from bop_audit.tables.columns import copies_in
from bop_audit.tables.faults import ROWS_SHOWN, quote, row_error
from bop_audit.tables.table import Batch, Table
from bop_audit.tables.values import as_text
from bop_audit.tally.shape import Shape


def without_copies(table: Table, positions: Mapping[str, int], shape: Shape) -> Table:
    """`table` has a column for each of `positions`. The result has one for each role."""
    copies = copies_in(positions)
    if not copies:
        return table

    def batches() -> Iterator[Batch]:
        rows_before = 0
        for batch in table.batches():
            frame = batch.frame.lazy().collect()
            for copy, role in copies.items():
                _require_equal(frame[role], frame[copy], shape.columns[role], rows_before)
            rows_before += frame.height
            yield replace(batch, frame=frame.drop(copies))

    # Counted batches have lost the order of the rows, which a refusal needs.
    return replace(table, batches=batches, counted_batches=None)


def _require_equal(first: pl.Series, copy: pl.Series, column: str, rows_before: int) -> None:
    differs = as_text(first, column).fill_null("") != as_text(copy, column).fill_null("")
    if differs.any():
        raise row_error(
            "duplicate_column",
            f"The column {quote(column)} appears more than once, and its copies differ: rename or "
            "remove all but one.",
            column,
            (differs.arg_true().head(ROWS_SHOWN) + rows_before + 1).to_list(),
        )
