"""Count one batch of parsed rows into a tally."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from bop_audit.arrays import Codes, Counts, binary_size
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.tables.counting.cells import as_integers, cells_of, hashed
from bop_audit.tables.counting.decimal_marks import DecimalMarks
from bop_audit.tables.counting.expressions import key_expressions
from bop_audit.tables.counting.sums import Lines, Summer
from bop_audit.tables.size_limits import check_counted
from bop_audit.tables.values import coded, evaluated, with_point
from bop_audit.tally.coded import Coded
from bop_audit.tally.raw import Tally, number_groups
from bop_audit.tally.sections import Cells
from bop_audit.tally.shape import COARSE_STEPS, FINE_STEPS, GAIN_BITS, Shape


def count_batch(
    rows: pl.DataFrame, shape: Shape, marks: DecimalMarks, limits: InputLimits
) -> Tally:
    """Its cells are in no order yet, and may repeat. They are merged once, for all batches."""
    return Tally(shape, *count_rows(rows, shape, marks, limits))


def count_rows(
    rows: pl.DataFrame, shape: Shape, marks: DecimalMarks, limits: InputLimits
) -> tuple[tuple[Coded, ...], dict[str, Cells]]:
    """The sections that count rows. Where those are averaged, each has its `share` of a person."""
    plans = {name: plan for name, plan in shape.sections.items() if plan.part != "people"}
    lines, keys = Lines(rows, shape), _Keys(rows, shape, marks)
    shared = [name for name in plans["main"].keys if name != "weight_bin"]
    of_group = hashed(rows, keys.texts(shape.group_roles))
    integers = keys.integers_of([*shape.group_roles, *shared])
    base = cells_of(hashed(rows, keys.texts(shared), of_group), integers)
    # Texts are slow to turn into keys, so that is done once for each group and not for each cell.
    in_group, one_each = cells_of(
        None if of_group is None else of_group[base.examples],
        [column[base.examples] for column in keys.integers_of(shape.group_roles)],
    )
    one_each = base.examples[one_each]
    values = [rows[role][one_each] for role in keys.texts(shape.group_roles)]
    check_counted(pl.DataFrame(values), shape, limits)
    groups, [numbers] = number_groups([[keys.at(role, one_each) for role in shape.group_roles]])
    group = numbers[in_group]
    shared_keys = {name: keys.at(name, base.examples) for name in shared}

    sections = {}
    for name, plan in plans.items():
        losses = lines.losses(plan.loss) if plan.loss else None
        if losses is not None and "gain_bin" in plan.keys:
            keys.integers["gain_bin"] = binary_size(losses[2], GAIN_BITS)
        own = [key for key in plan.keys if key not in shared]
        cell, examples = base
        if own:
            cell, examples = cells_of(hashed(rows, keys.texts(own)), [cell, *keys.integers_of(own)])
        summer, in_base = Summer(lines, cell, len(examples)), base.numbers[examples]
        sections[name] = Cells(
            group[in_base],
            {key: keys.at(key, examples) for key in own}
            | {key: column.take(in_base) for key, column in shared_keys.items()},
            summer.count,
            summer.sums(plan, losses)
            | (summer.moments(name) if name in ("main", *shape.models) else {}),
        )
    return groups, sections


class _Keys:
    """The keys of a batch's rows. Those that are text stay in the frame until few are left."""

    def __init__(self, rows: pl.DataFrame, shape: Shape, marks: DecimalMarks) -> None:
        self._rows, self._shape, self._marks = rows, shape, marks
        expressions = [key.alias(name) for name, key in key_expressions(shape).items()]
        made = evaluated(rows, expressions) if expressions else pl.DataFrame()
        self.integers: dict[str, Codes] = {key.name: as_integers(key) for key in made}
        for role in shape.models if shape.ranked else ():
            fine = self.integers[f"{role}.fine"]
            self.integers[f"{role}.coarse"] = fine // (FINE_STEPS // COARSE_STEPS)

    def texts(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if name not in self.integers]

    def integers_of(self, names: Sequence[str]) -> list[Codes]:
        return [self.integers[name] for name in names if name in self.integers]

    def at(self, name: str, rows: Counts) -> Coded:
        if name in self.integers:
            return Coded.of_integers(self.integers[name][rows].astype(np.int64))
        return as_key(self._rows[name][rows], name, self._shape, self._marks)


def as_key(values: pl.Series, name: str, shape: Shape, marks: DecimalMarks) -> Coded:
    key = coded(values, shape.columns.get(name, name))
    if name in shape.group_roles and marks.usual == ",":
        # Where commas are the decimal mark, the group `1,5` is what other files call `1.5`.
        return key.mapped(lambda value: value and with_point(value))
    return key
