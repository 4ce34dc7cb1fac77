"""Count batches of parsed rows into a tally, and look up the rows behind a fault in it."""

from collections.abc import Iterable, Mapping

import numpy as np
import polars as pl

from bop_audit.arrays import Counts
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.tables.counting.keys import coded_key, key_column
from bop_audit.tables.counting.rows import Rows
from bop_audit.tables.counting.sums import section_query
from bop_audit.tables.faults import ROWS_SHOWN, FaultInTally
from bop_audit.tables.size_limits import check_counted, check_size
from bop_audit.tally.coded import Coded
from bop_audit.tally.raw import Tally, assemble, combine, number_groups
from bop_audit.tally.sections import Cells, no_cells
from bop_audit.tally.shape import SectionPlan, Shape
from bop_audit.threads import in_threads


def count(batches: Iterable[pl.DataFrame], shape: Shape, limits: InputLimits) -> Tally:
    """The next batch is read while one is counted, unless it is so small that it is the last."""
    pieces = ((rows, float(rows.height < 2**14)) for rows in batches)
    counted = in_threads(pieces, lambda rows: count_batch(rows, shape, limits))
    return added((tally for *_, tally in counted), shape, limits)


def count_batch(
    rows: pl.DataFrame,
    shape: Shape,
    limits: InputLimits,
    more: Mapping[str, pl.LazyFrame] | None = None,
) -> Tally:
    """`more` has the queries of any sections that count people, and not rows."""
    queries = {
        name: section_query(rows.lazy(), name, shape)
        for name, plan in shape.sections.items()
        if plan.counts_rows
    } | dict(more or {})
    frames = dict(zip(queries, pl.collect_all(queries.values(), engine="streaming"), strict=True))
    check_counted(
        {role: frames["main"][key_column(role)] for role in shape.group_roles}, shape, limits
    )
    groups, numbers = number_groups(
        [[coded_key(frame, role, shape) for role in shape.group_roles] for frame in frames.values()]
    )
    sections = dict(empty_tally(shape).sections)
    for (name, frame), group in zip(frames.items(), numbers, strict=True):
        sections[name] = cells_of(frame, group, shape.sections[name], shape)
    return assemble(shape, groups, sections)


def cells_of(frame: pl.DataFrame, group: Counts, plan: SectionPlan, shape: Shape) -> Cells:
    """A section's cells, from the answer to its query."""
    keys = {key: coded_key(frame, key, shape) for key in plan.keys}
    sums = {total: frame[total].to_numpy() + 0.0 for total in plan.sums}
    return Cells(group, keys, frame["count"].to_numpy().astype(np.int64), sums)


def added(parts: Iterable[Tally], shape: Shape, limits: InputLimits) -> Tally:
    """Add up the tallies of a table's batches as they come."""
    waiting: list[Tally] = []
    for part in parts:
        check_size(part, limits)
        waiting.append(part)
        # Merging only once the new parts outweigh the old keeps the work linear.
        if len(waiting) > 1 and sum(each.cells for each in waiting) >= 2 * waiting[0].cells:
            waiting = [combine(waiting)]
            check_size(waiting[0], limits)
    whole = combine(waiting) if waiting else empty_tally(shape)
    check_size(whole, limits)
    return whole


def empty_tally(shape: Shape) -> Tally:
    groups = (Coded([], np.zeros(0, dtype=np.int64)),) * len(shape.attributes)
    sections = {name: no_cells(plan.keys, plan.sums) for name, plan in shape.sections.items()}
    return Tally(shape, groups, sections)


def find_rows(table: Rows, shape: Shape, fault: FaultInTally) -> list[int]:
    """The first few data rows that have the fault."""
    found: list[int] = []
    for rows in table.batches():
        faulty = coded_key(rows, fault.role, shape).where(fault.values.__contains__)
        suspects = rows.filter(faulty).sort("row")
        if fault.condition is not None:
            keys = {name: coded_key(suspects, name, shape) for name in shape.sections["main"].keys}
            suspects = suspects.with_columns(
                pl.Series(key_column(name), key.values, pl.String).gather(key.codes)
                for name, key in keys.items()
            ).filter(fault.condition)
        attributes = [coded_key(suspects, role, shape) for role in shape.group_roles]
        enough = len(found) + ROWS_SHOWN
        for line, row in enumerate(suspects["row"]):
            group = tuple(column.values[column.codes[line]] for column in attributes)
            found += [row] * (group not in fault.exempt_groups)
            if len(found) == enough:
                break
        if table.in_order and len(found) >= ROWS_SHOWN:
            break
    return sorted(found)[:ROWS_SHOWN]
