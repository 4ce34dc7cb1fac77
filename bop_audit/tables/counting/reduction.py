"""Reduce a table to its tally, a batch at a time, and look up the rows behind a fault."""

from collections.abc import Callable, Iterator
from contextlib import closing, nullcontext
from dataclasses import replace

import numpy as np
import polars as pl

from bop_audit.schemas.input_limits import InputLimits
from bop_audit.tables.counting.batches import as_key, count_batch
from bop_audit.tables.counting.decimal_marks import DecimalMarks
from bop_audit.tables.counting.expressions import key_expressions
from bop_audit.tables.counting.rows import parse_rows
from bop_audit.tables.counting.subjects import Subjects, ids_of
from bop_audit.tables.faults import ROWS_SHOWN, FaultInTally
from bop_audit.tables.size_limits import check_size, check_values
from bop_audit.tables.table import Progress, Table
from bop_audit.tally.raw import Tally, assemble, combine
from bop_audit.tally.shape import Shape
from bop_audit.threads import in_threads

_LEAST_MERGED = 2_000_000  # cells


def reduce_table(
    table: Table,
    shape: Shape,
    limits: InputLimits,
    marks: DecimalMarks,
    progress: Progress | None = None,
    keep: Callable[[pl.DataFrame, DecimalMarks], None] | None = None,
) -> Tally:
    """Rows that are to be averaged go to `keep`, and are counted only far enough to settle them."""
    counted, checks_ids = shape, shape.subject is not None
    if shape.averaging:
        counted, checks_ids = shape.before_averaging, False

    def parsed(subjects: Subjects | None) -> Iterator[tuple[pl.DataFrame, float]]:
        rows_before = 0
        for batch in table.batches():
            frame = batch.frame
            rows = parse_rows(frame, rows_before, shape, marks, limits.max_rows)
            rows_before += frame.height
            if keep:
                keep(rows, marks)
            if subjects:
                subjects.add(ids_of(frame, shape.columns["subject"]))
            yield rows, batch.done

    def count(rows: pl.DataFrame) -> Tally:
        part = count_batch(rows, counted, marks, limits)
        check_values(part, limits)
        return part

    parts: list[Tally] = []
    with closing(Subjects(shape, limits)) if checks_ids else nullcontext() as subjects:
        for _, done, part in in_threads(parsed(subjects), count):
            parts.append(part)
            # Merging only once the new parts outweigh the old keeps the work linear.
            if (
                sum(part.cells for part in parts) >= max(2 * parts[0].cells, _LEAST_MERGED)
                or len(parts) > 64
            ):
                parts = [combine(parts)]
                check_size(parts[0], limits)
            if progress:
                progress(done)
        notices = subjects.check(table) if subjects else []
    if not parts:
        empty = pl.DataFrame(schema=dict.fromkeys(shape.columns, pl.String))
        rows = parse_rows(empty, 0, shape, marks, limits.max_rows)
        parts = [count_batch(rows, counted, marks, limits)]
    tally = combine(parts) if parts[1:] else assemble(counted, parts[0].groups, parts[0].sections)
    check_size(tally, limits)
    return replace(tally, notices=(*table.notices, *notices))


def find_rows(table: Table, shape: Shape, limits: InputLimits, fault: FaultInTally) -> list[int]:
    """The first few data rows that have the fault."""
    found: list[int] = []
    marks, keys = DecimalMarks.for_separator(table.separator), key_expressions(shape)
    rows_before = 0
    for batch in table.batches():
        frame = batch.frame.lazy().collect()
        rows = parse_rows(frame, rows_before, shape, marks, limits.max_rows)
        rows_before += frame.height
        main = shape.sections["main"].keys if fault.condition is not None else ()
        coded = {
            name: as_key(rows.select(keys.get(name, pl.col(name))).to_series(), name, shape, marks)
            for name in (fault.role, *shape.group_roles, *main)
        }
        faulty = coded[fault.role].where(fault.values.__contains__)
        if fault.condition is not None:
            texts = {
                f"key {name}": pl.Series(coded[name].values, dtype=pl.String)[coded[name].codes]
                for name in main
            }
            met = rows.with_columns(**texts).select(fault.condition.fill_null(False))
            faulty &= met.to_series().to_numpy()
        attributes = [coded[role] for role in shape.group_roles]
        for line in np.flatnonzero(faulty).tolist():
            group = tuple(column.values[column.codes[line]] for column in attributes)
            if group not in fault.exempt_groups:
                found.append(rows["row"][line])
                if len(found) == ROWS_SHOWN:
                    return found
    return found
