"""Find each row's group in a table that has no labels. No row's group depends on another row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from bop_audit.arrays import Counts, distinct
from bop_audit.errors import data_error
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.schemas.rollout import RolloutAttribute
from bop_audit.tables.cleaning.spellings import bin_names, resolve_levels
from bop_audit.tables.counting.keys import coded_key, key_column
from bop_audit.tables.counting.rows import Rows
from bop_audit.tables.faults import no_rows
from bop_audit.tables.sources import open_source
from bop_audit.tally.cleaned import Group
from bop_audit.tally.coded import Coded, concatenate
from bop_audit.tally.raw import Tally
from bop_audit.tally.shape import Attribute, Shape


@dataclass(frozen=True)
class Assignment:
    groups: list[Group]  # named as the audit named them
    of_row: Counts
    predictions: pl.DataFrame  # a column for each role that was asked for, as it was read


def assign(
    source: object,
    known: Sequence[RolloutAttribute],
    spellings: str,
    models: Mapping[str, str],
    limits: InputLimits,
) -> Assignment:
    """`models` names further columns to read."""
    attributes = tuple(Attribute(each.column, tuple(each.bins or ())) for each in known)
    shape = Shape(attributes=attributes, models=dict(models))
    parts, predictions = [], []
    with open_source(source, shape, limits) as (tables, _):
        if isinstance(tables, Tally):
            raise data_error("no_rows", "A tally has no rows to assign: give the table itself.")
        table = Rows.of(tables["file"], shape, limits)
        for rows in table.batches():
            parts.append([coded_key(rows, role, shape) for role in shape.group_roles])
            predictions.append(rows.select(**{role: key_column(role) for role in models}))
        table.marks.settle()
    if not any(len(keys[0].codes) for keys in parts):
        raise no_rows()
    columns = [
        _named(concatenate(column), attribute, spellings)
        for attribute, *column in zip(known, *parts, strict=True)
    ]
    of_row, examples = distinct([column.codes for column in columns])
    groups = [tuple(each.values[each.codes[at]] for each in columns) for at in examples.tolist()]
    return Assignment(groups, of_row, pl.concat(predictions, how="vertical_relaxed"))


def _named(column: Coded, attribute: RolloutAttribute, spellings: str) -> Coded:
    """Each value is matched with the audit's, in the way that a value in its spec would be."""
    if attribute.bins:
        ranges = bin_names(attribute.bins)
        return column.mapped(lambda number: number and ranges[int(number)])
    known = attribute.values
    levels = resolve_levels(Attribute(attribute.column), "", known, [1] * len(known), spellings)
    return column.mapped(lambda value: levels.name_of(value, ""))
