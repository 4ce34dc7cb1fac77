"""Find each row's group in a table that has no labels, by the rules that an audit follows."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import polars as pl

from bop_audit.arrays import Counts, Flags
from bop_audit.errors import data_error
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.schemas.spec import GroupValues, Spec
from bop_audit.tables.cleaning.groups import matching, settle_groups
from bop_audit.tables.counting.batches import as_key
from bop_audit.tables.counting.decimal_marks import DecimalMarks
from bop_audit.tables.counting.expressions import key_expressions
from bop_audit.tables.counting.rows import parse_rows
from bop_audit.tables.faults import no_rows
from bop_audit.tables.reading import opened
from bop_audit.tables.shaping import shape_of
from bop_audit.tally.cleaned import Group
from bop_audit.tally.raw import Tally, number_groups
from bop_audit.tally.sections import Cells
from bop_audit.tally.shape import Shape
from bop_audit.version import METHOD_VERSION


@dataclass(frozen=True)
class Assignment:
    groups: list[Group]
    chosen: Flags  # by group
    of_row: Counts
    predictions: pl.DataFrame  # a column for each role that was asked for, as it was read


def assign(
    source: object,
    spec: Spec,
    chosen: list[GroupValues],
    models: Mapping[str, str],
    limits: InputLimits,
) -> Assignment:
    """Only `groups` and `spellings` of the spec count. `models` names further columns to read."""
    shape = Shape(attributes=shape_of(spec).attributes, models=dict(models))
    keys, parts, predictions, rows_before = key_expressions(shape), [], [], 0
    with opened(source, shape, limits) as (table, _):
        if isinstance(table, Tally):
            raise data_error("no_rows", "A tally has no rows to assign: give the table itself.")
        marks = DecimalMarks.for_separator(table.separator)
        for batch in table.batches():
            rows = parse_rows(
                batch.frame.lazy().collect(), rows_before, shape, marks, limits.max_rows
            )
            rows_before += rows.height
            values = rows.select(
                keys.get(role, pl.col(role)).alias(role) for role in shape.group_roles
            )
            parts.append([as_key(values[role], role, shape, marks) for role in shape.group_roles])
            predictions.append(rows.select(*models))
        marks.settle()
    if not rows_before:
        raise no_rows()
    spelled, numbers = number_groups(parts)
    of_row = np.concatenate(numbers)
    count = np.bincount(of_row)
    tally = Tally(shape, spelled, {"main": Cells(np.arange(len(count)), {}, count, {})})
    groups = settle_groups(tally, spec, METHOD_VERSION)
    return Assignment(
        groups.names,
        matching(groups, chosen, "/personalized"),
        groups.index[of_row],
        pl.concat(predictions, how="vertical_relaxed"),
    )
