"""Reduce a table to its tally, a batch at a time, and look up the rows behind a fault."""

from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace

import numpy as np
import polars as pl

from bop_audit.schemas.input_limits import InputLimits
from bop_audit.tables.counting.keys import Lines, parse_lines, tally_lines
from bop_audit.tables.counting.numbers import Marks
from bop_audit.tables.counting.subjects import Subjects
from bop_audit.tables.faults import ROWS_SHOWN, Misfit, corrupt
from bop_audit.tables.size_limits import check_counted, check_keys, check_size
from bop_audit.tables.table import Table, height_of, keys_only
from bop_audit.tables.values import require_plain
from bop_audit.tally.raw import Tally, combine
from bop_audit.tally.shape import Shape

Progress = Callable[[float], None]
_WORTH_GROUPING = 2000


def reduce_table(
    table: Table, shape: Shape, limits: InputLimits, marks: Marks, progress: Progress | None = None
) -> Tally:
    parts: list[Tally] = []
    rows_before = 0
    batches = (keys_only(shape) and table.counted_batches) or table.batches
    with closing(Subjects(shape, limits)) as subjects:
        for batch in batches():
            frame = _collect(batch.frame, shape)
            height = height_of(frame, shape)
            if batch.height not in (None, height):
                raise corrupt("file")
            check_counted(frame, shape, limits)
            lines = parse_lines(frame, rows_before, shape, marks, limits.max_rows)
            rows_before += height
            check_keys(lines.keys, shape, limits)
            subjects.add(frame)
            parts.append(tally_lines(lines, shape))
            # Merging only once the new parts outweigh the old keeps the work linear.
            if sum(part.cells for part in parts) >= max(2 * parts[0].cells, 50_000):
                parts = [combine(parts)]
                check_size(parts[0], limits)
            if progress:
                progress(batch.done)
        notices = subjects.check(table)
    if not parts:
        empty = pl.DataFrame(schema=dict.fromkeys(shape.columns, pl.String))
        parts = [tally_lines(parse_lines(empty, 0, shape, marks, limits.max_rows), shape)]
    tally = combine(parts)
    check_size(tally, limits)
    return replace(tally, notices=(*table.notices, *notices))


def find_rows(table: Table, shape: Shape, limits: InputLimits, misfit: Misfit) -> list[int]:
    rows: list[int] = []
    for lines in _each_batch(table, shape, limits):
        attributes = [lines.keys[role] for role in shape.group_roles]
        for line in np.flatnonzero(lines.keys[misfit.role].where(misfit.values.__contains__)):
            if tuple(key.values[key.codes[line]] for key in attributes) not in misfit.spared:
                rows.append(int(lines.rows[line]))
                if len(rows) == ROWS_SHOWN:
                    return rows
    return rows


def _each_batch(table: Table, shape: Shape, limits: InputLimits) -> Iterator[Lines]:
    rows_before = 0
    for batch in table.batches():
        frame = batch.frame.lazy().collect()
        yield parse_lines(frame, rows_before, shape, Marks.beside(table.separator), limits.max_rows)
        rows_before += frame.height


def _collect(frame: pl.LazyFrame | pl.DataFrame, shape: Shape) -> pl.DataFrame:
    if isinstance(frame, pl.DataFrame) and (
        frame.height < _WORTH_GROUPING or "count" in frame.columns
    ):
        return frame
    frame, columns = frame.lazy(), shape.columns
    if keys_only(shape):
        for role, dtype in frame.collect_schema().items():
            require_plain(dtype, columns[role])
        frame = frame.group_by(list(columns)).len("count")
    return frame.collect(engine="streaming")
