"""The second step of a table's way: from batches of columns to the parsed rows to be counted."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

from bop_audit.schemas.input_limits import InputLimits
from bop_audit.tables.counting.batches import find_rows
from bop_audit.tables.counting.rows import Rows
from bop_audit.tables.faults import FaultInTally, row_error
from bop_audit.tables.joining import joined_rows
from bop_audit.tables.table import Progress, Table
from bop_audit.tally.shape import Shape


@contextmanager
def prepared(
    tables: Mapping[str, Table],
    shape: Shape,
    limits: InputLimits,
    join_on: str | None = None,
    progress: Progress | None = None,
) -> Iterator[Rows]:
    """The rows of the `tables` from `open_source`, parsed and joined.

    A fault that the block finds in their tally is raised again with the numbers of its rows.
    """
    with ExitStack() as stack:
        if join_on is not None and len(tables) > 1:
            rows = stack.enter_context(joined_rows(tables, shape, join_on, limits, progress))
        else:
            rows = Rows.of(tables["file"], shape, limits, progress)
        try:
            yield rows
        except FaultInTally as fault:
            found = find_rows(rows, shape, fault)
            raise row_error(fault.code, fault.detail, fault.column, found) from None
