"""The second step of a table's way: from batches of columns to the parsed rows to be counted."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

import polars as pl

from bop_audit.schemas.input_limits import InputLimits
from bop_audit.schemas.spec import Spec
from bop_audit.tables.counting.batches import find_rows
from bop_audit.tables.counting.decimal_marks import DecimalMarks
from bop_audit.tables.counting.rows import Rows, numbered, parse_rows
from bop_audit.tables.faults import FaultInTally, row_error
from bop_audit.tables.joining import joined_rows
from bop_audit.tables.layouts import arms, censoring, long_form, probabilities
from bop_audit.tables.table import Progress, Table
from bop_audit.tally.shape import Shape


@contextmanager
def prepared(
    tables: Mapping[str, Table],
    shape: Shape,
    spec: Spec,
    limits: InputLimits,
    progress: Progress | None = None,
) -> Iterator[Rows]:
    """The rows of the `tables` from `open_source`, parsed and joined.

    A fault that the block finds in their tally is raised again with the numbers of its rows.
    """
    with ExitStack() as stack:
        if spec.join_on is not None and len(tables) > 1:
            rows = stack.enter_context(joined_rows(tables, shape, spec.join_on, limits, progress))
        else:
            rows = _laid_out(tables["file"], shape, spec, limits, progress)
        try:
            yield rows
        except FaultInTally as fault:
            found = find_rows(rows, shape, fault)
            raise row_error(fault.code, fault.detail, fault.column, found) from None


def _laid_out(
    table: Table, shape: Shape, spec: Spec, limits: InputLimits, progress: Progress | None
) -> Rows:
    """Every layout ends as one row a case, with a label and a column for each model."""
    marks = DecimalMarks.for_separator(table.separator)

    def batches() -> Iterator[pl.DataFrame]:
        frames = numbered(table, progress)
        if spec.columns.arm:
            frames = arms.by_arm(frames, shape, spec, marks, table.notices)
        if spec.class_names:
            frames = (probabilities.reduced(frame, shape, spec, marks) for frame in frames)
        if spec.horizon:
            frames = (censoring.with_events(frame, spec, marks) for frame in frames)
        rows: Iterator[pl.DataFrame] = (parse_rows(each, shape, marks, limits) for each in frames)
        if spec.is_long:
            rows = long_form.paired(rows, shape, spec, limits)
        return censoring.weighted(rows, shape, spec, limits) if spec.horizon else rows

    return Rows(table, batches, marks, in_order=not spec.is_long)
