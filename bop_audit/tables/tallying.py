"""From a table's parsed rows to their tally.

Most tallies take one pass. To average people, the rows are set aside while they are counted, and
read again once cleaning has resolved what they mean.
"""

from collections.abc import Iterator
from dataclasses import replace

import polars as pl

from bop_audit.schemas.input_limits import InputLimits
from bop_audit.schemas.spec import Spec
from bop_audit.tables import averaging
from bop_audit.tables.counting.batches import added, count, empty_tally
from bop_audit.tables.counting.rows import Rows
from bop_audit.tables.counting.subjects import with_distinct_subjects
from bop_audit.tables.meanings import Rules
from bop_audit.tables.spill import Spill
from bop_audit.tally.raw import Tally
from bop_audit.tally.shape import Shape


def tally_rows(rows: Rows, shape: Shape, spec: Spec, limits: InputLimits) -> Tally:
    with Spill(limits.temp_dir) as spill:
        counted = first_pass(rows, shape, limits, spill)
        return second_pass(counted, spill, shape, spec, limits) if shape.averaging else counted


def first_pass(rows: Rows, shape: Shape, limits: InputLimits, spill: Spill) -> Tally:
    """Count the rows. If a second pass needs them, they go to `spill`."""

    def set_aside(batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        for batch in batches:
            spill.add(averaging.with_people(batch, shape))
            yield batch

    batches, notices = rows.batches(), rows.table.notices
    if shape.averaging:
        batches = set_aside(batches)
    elif shape.subject is not None:
        batches = with_distinct_subjects(batches, shape.subject, limits, notices)
    tally = count(batches, shape.first_pass if shape.averaging else shape, limits)
    rows.marks.settle()
    return replace(tally, notices=tuple(notices))


def second_pass(first: Tally, spill: Spill, shape: Shape, spec: Spec, limits: InputLimits) -> Tally:
    """`first` counted the rows that are in `spill`."""
    if not first.rows:
        return replace(empty_tally(shape), notices=first.notices)
    rules = Rules.of(first, shape, spec)
    parts = (averaging.tally_people(rows, rules, limits) for rows in spill.by_hash("person"))
    tally = added(parts, shape, limits)
    return replace(tally, notices=(*first.notices, *tally.notices))
