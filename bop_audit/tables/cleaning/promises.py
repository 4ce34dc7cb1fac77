"""Refuse rows that break what the spec promises: `max_difference`, or scores that are risks."""

import numpy as np
import polars as pl

from bop_audit.arrays import Flags
from bop_audit.metrics.definition import Condition
from bop_audit.metrics.row_losses import loss_on_rows
from bop_audit.schemas.spec import Spec
from bop_audit.tables.cleaning.settled import Settled
from bop_audit.tables.faults import FaultInTally, quote
from bop_audit.tally.sections import Cells
from bop_audit.tally.shape import OUTSIDE_UNIT_RANGE, LabelReading

_ROUNDING = 1e-9  # 0.8 − 0.1 is a little over 0.7 as floats
_CELLS_LOOKED_UP = 20


def check_promises(settled: Settled, spec: Spec) -> None:
    for condition in spec.conditions:
        if condition.metric.cuts_probabilities:
            _require_probabilities(settled, condition)
        if condition.max_difference is not None and len(spec.models) == 2:
            check = _check_losses if condition.metric.row_loss else _check_classes
            check(settled, condition, condition.max_difference * (1 + _ROUNDING))


def _require_probabilities(settled: Settled, condition: Condition) -> None:
    outside = str(OUTSIDE_UNIT_RANGE)
    for role, column in settled.shape.models.items():
        part = settled.shape.part_of(role)
        if part in settled.sections and outside in settled.sections[part].keys[role].present():
            raise FaultInTally(
                "not_a_probability",
                f"Under `{condition.metric.name}` the column {quote(column)} must hold "
                "probabilities, from 0 to 1. Convert it, or use `cost` for scores on another "
                "scale.",
                column,
                role,
                [outside],
            )


def _check_losses(settled: Settled, condition: Condition, most: float) -> None:
    cells = settled.true_losses("generic", condition.metric.name)
    extreme = np.maximum(cells.sums["highest"], -cells.sums["lowest"])
    if extreme.max(initial=0) <= most:
        return

    def beyond(reading: LabelReading) -> pl.Expr:
        before, after = (
            loss_on_rows(condition.metric, role, reading) for role in ("generic", "personalized")
        )
        return (before - after).abs() > most

    if settled.labels_are_numbers:
        rows = beyond("number")
    else:
        positive = cells.keys["label"].take(settled.labels(cells) == settled.classes.positive)
        is_positive = pl.col("key label").is_in(
            pl.Series(positive.present(), dtype=pl.String).implode()
        )
        rows = pl.when(is_positive).then(beyond("positive")).otherwise(beyond("negative"))
    raise _refusal(
        settled, condition, extreme.max(), rows & _in_cells(settled, cells, extreme > most)
    )


def _check_classes(settled: Settled, condition: Condition, most: float) -> None:
    main = settled.sections["main"]
    used, before, after = settled.priced(main, "generic", condition)
    extreme = used * np.abs(before - after)
    if extreme.max(initial=0) > most:
        raise _refusal(settled, condition, extreme.max(), _in_cells(settled, main, extreme > most))


def _in_cells(settled: Settled, cells: Cells, chosen: Flags) -> pl.Expr:
    """The rows whose label and predictions are those of some chosen cell."""
    names = settled.shape.sections["main"].keys
    keys = [cells.keys[name].take(chosen) for name in names]
    columns = ([key.values[code] for code in key.codes.tolist()] for key in keys)
    found = list(dict.fromkeys(zip(*columns, strict=True)))[:_CELLS_LOOKED_UP]
    return pl.any_horizontal(
        pl.all_horizontal(
            pl.col(f"key {name}") == pl.lit(value)
            for name, value in zip(names, values, strict=True)
        )
        for values in found
    )


def _refusal(settled: Settled, condition: Condition, found: float, rows: pl.Expr) -> FaultInTally:
    return FaultInTally(
        "beyond_max_difference",
        f"On some row the two models differ by {found:.6g} in `{condition.metric.name}`, but "
        f"`max_difference` promises at most {condition.max_difference:g}. Remove it, or give a "
        "limit that the models cannot exceed on anyone. One read off these rows guarantees "
        "nothing.",
        settled.shape.models["personalized"],
        "personalized",
        settled.sections["main"].keys["personalized"].present(),
        condition=rows,
    )
