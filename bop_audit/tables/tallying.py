"""From a table's parsed rows to their tally, and from a tally to what is sent and stored.

Most tallies take one pass. To average people or to rank scores, the rows are set aside while they
are counted, and read again once cleaning has resolved what they mean.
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
from bop_audit.tables.masking import masked, with_true_readings
from bop_audit.tables.meanings import Rules
from bop_audit.tables.ranking.exact import with_exact_placements
from bop_audit.tables.ranking.grids import with_grid_placements
from bop_audit.tables.spill import Spill
from bop_audit.tally.raw import Tally
from bop_audit.tally.shape import Shape


def tally_rows(rows: Rows, shape: Shape, spec: Spec, limits: InputLimits) -> Tally:
    with Spill(limits.temp_dir) as spill:
        return second_pass(first_pass(rows, shape, limits, spill), spill, shape, spec, limits)


def first_pass(rows: Rows, shape: Shape, limits: InputLimits, spill: Spill) -> Tally:
    """Count the rows. If a second pass needs them, they go to `spill`."""

    def set_aside(batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        for batch in batches:
            if shape.averaging:
                spill.add(averaging.with_people(batch, shape))
            else:
                spill.add(batch.drop("row", "subject", strict=False))
            yield batch

    batches, notices = rows.batches(), rows.table.notices
    if shape.subject is not None and not shape.averaging:
        batches = with_distinct_subjects(batches, shape.subject, limits, notices)
    if shape.averaging or shape.has_placements:
        batches = set_aside(batches)
    tally = count(batches, shape.first_pass, limits)
    rows.marks.settle()
    return replace(tally, notices=tuple(notices))


def second_pass(first: Tally, spill: Spill, shape: Shape, spec: Spec, limits: InputLimits) -> Tally:
    """The finished tally. `first` counted the rows that are in `spill`, if any are."""
    if not first.rows:
        return replace(empty_tally(shape), notices=first.notices)
    tally = first
    if shape.has_placements:
        tally = with_exact_placements(first, spill, Rules.of(first, shape, spec), limits)
    elif shape.averaging:
        rules = Rules.of(first, shape, spec)
        parts = (averaging.tally_people(rows, rules, limits) for rows in spill.by_hash("person"))
        tally = added(parts, shape, limits)
        tally = replace(tally, notices=(*first.notices, *tally.notices))
    return masked(tally, spec)


def reduced(tally: Tally, spec: Spec) -> Tally:
    """A whole table's tally, without what it kept in case more rows would be added."""
    shape = tally.shape
    if not (tally.rows and (shape.has_grids or (shape.losses and shape.label))):
        return tally
    rules = Rules.of(tally, shape, spec)
    if shape.has_grids:
        tally = with_grid_placements(tally, rules)
    return with_true_readings(tally, rules)
