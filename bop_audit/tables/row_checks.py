"""What is checked and corrected in the rows of every format, before they are counted."""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from bop_audit.tables.columns import copies_in
from bop_audit.tables.faults import ROWS_SHOWN, quote, row_error
from bop_audit.tables.table import Batch, Table
from bop_audit.tables.values import as_text
from bop_audit.tally.shape import Shape

# pandas reads a 0 in a SAS transport file as the smallest number that the format can hold.
_SAS_ZERO = 16.0**-65
_SAS_ZERO_TEXT = r"^5[.,]39[0-9]*[eE]-79$"


def checked(table: Table, shape: Shape) -> Table:
    """`table` has a column for each key from `match_columns`. The result has one for each role.

    A column that appears more than once, as after a join, is read if its copies agree.
    """

    def batches() -> Iterator[Batch]:
        rows_before = 0
        for batch in table.batches():
            frame = batch.frame
            for copy, role in copies_in(frame.columns).items():
                _require_equal(frame[role], frame[copy], shape.columns[role], rows_before)
            rows_before += frame.height
            columns = [_with_sas_zeros(frame[role]) for role in shape.columns]
            yield replace(batch, frame=pl.DataFrame(columns))

    return replace(table, batches=batches)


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


def _with_sas_zeros(values: pl.Series) -> pl.Series:
    if values.dtype == pl.Float64 and (values == _SAS_ZERO).any():
        return values.replace(_SAS_ZERO, 0.0)
    if values.dtype == pl.String and values.str.ends_with("-79").any():
        return values.str.replace(_SAS_ZERO_TEXT, "0")
    return values
