"""Count one batch of parsed rows into a tally. Polars sees the rows, and NumPy only the cells."""

import polars as pl

from bop_audit.schemas.input_limits import InputLimits
from bop_audit.tables.counting.decimal_marks import DecimalMarks
from bop_audit.tables.counting.expressions import (
    key_expressions,
    moment_expressions,
    row_values,
    sum_expressions,
)
from bop_audit.tables.size_limits import check_counted
from bop_audit.tables.values import coded, with_point
from bop_audit.tally.coded import Coded
from bop_audit.tally.raw import Tally, assemble, number_groups
from bop_audit.tally.sections import Cells
from bop_audit.tally.shape import SectionPlan, Shape

_WORTH_STREAMING = 20_000  # rows; the streaming engine is far quicker, but slower to start


def count_batch(
    rows: pl.DataFrame, shape: Shape, marks: DecimalMarks, limits: InputLimits
) -> Tally:
    return assemble(shape, *count_rows(rows, shape, marks, limits))


def count_rows(
    rows: pl.DataFrame, shape: Shape, marks: DecimalMarks, limits: InputLimits
) -> tuple[tuple[Coded, ...], dict[str, Cells]]:
    """The sections that count rows. Where those are averaged, each has its `share` of a person."""
    plans = {name: plan for name, plan in shape.sections.items() if plan.part != "people"}
    main = plans["main"]
    # A section that has the keys of `main` can carry its sums too, which spares a pass.
    carriers = (n for n, plan in plans.items() if n != "main" and set(main.keys) <= set(plan.keys))
    carrier = next(carriers, "main")
    keys = key_expressions(shape)
    count = pl.col("count") if "count" in rows.columns else None
    people = pl.col("share") if shape.averaging else count
    sums = {name: sum_expressions(plan, people) for name, plan in plans.items()}
    sums[carrier] = sums[carrier] | sums["main"] | moment_expressions(shape, count)
    if carrier != "main":
        del plans["main"]
    counted = {
        name: _count(rows, shape, plan, keys, sums[name], limits) for name, plan in plans.items()
    }
    groups, numbers = number_groups(
        [
            [as_key(frame[role], role, shape, marks) for role in shape.group_roles]
            for frame in counted.values()
        ]
    )
    cells = {
        name: Cells(
            group,
            {key: as_key(frame[key], key, shape, marks) for key in plans[name].keys},
            frame["count"].to_numpy(),
            {total: frame[f"sum of {total}"].to_numpy() for total in sums[name]},
        )
        for (name, frame), group in zip(counted.items(), numbers, strict=True)
    }
    return groups, {"main": cells[carrier]} | cells


def _count(
    rows: pl.DataFrame,
    shape: Shape,
    plan: SectionPlan,
    keys: dict[str, pl.Expr],
    sums: dict[str, pl.Expr],
    limits: InputLimits,
) -> pl.DataFrame:
    query = rows.lazy()
    for step in row_values(plan):
        query = query.with_columns(**step)
    people = pl.col("count").sum() if "count" in rows.columns else pl.len().cast(pl.Int64)
    sums = {f"sum of {name}": total for name, total in sums.items()}
    by = {name: keys.get(name, pl.col(name)) for name in (*shape.group_roles, *plan.keys)}
    query = query.group_by(*(key.alias(name) for name, key in by.items())).agg(count=people, **sums)
    counted = query.collect(engine="streaming" if rows.height > _WORTH_STREAMING else "in-memory")
    check_counted(counted, shape, limits)
    return counted


def as_key(values: pl.Series, name: str, shape: Shape, marks: DecimalMarks) -> Coded:
    key = coded(values, shape.columns.get(name, name))
    if name in shape.group_roles and marks.usual == ",":
        # Where commas are the decimal mark, the group `1,5` is what other files call `1.5`.
        return key.mapped(lambda value: value and with_point(value))
    return key
