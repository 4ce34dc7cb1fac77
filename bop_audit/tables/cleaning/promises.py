"""Refuse rows that break what the spec promises about losses, values, weights and probabilities."""

import numpy as np
import polars as pl

from bop_audit.arrays import Flags
from bop_audit.errors import spec_error
from bop_audit.metrics.definition import Condition, Inputs
from bop_audit.metrics.row_losses import loss_on_rows
from bop_audit.schemas.spec import Spec
from bop_audit.tables.cleaning.settled import Settled
from bop_audit.tables.faults import FaultInTally, quote
from bop_audit.tally.sections import Cells
from bop_audit.tally.shape import OUTSIDE_UNIT_RANGE, LabelReading

_ROUNDING = 1e-9  # 0.8 − 0.1 is a little over 0.7 as floats
_SINGLE_PRECISION = 1e-7  # 0.99 is a little more when it was stored in 32 bits
_CELLS_LOOKED_UP = 20
_NOT_FROM_THE_ROWS = "One read off these rows guarantees nothing."


def check_promises(settled: Settled, spec: Spec) -> None:
    if spec.max_weight is not None:
        _check_weights(settled, spec.max_weight)
    for condition in spec.conditions:
        if condition.value_range is not None:
            _check_range(settled, condition, *condition.value_range)
        if condition.metric.cuts_probabilities:
            _require_probabilities(settled, condition)
        if condition.max_difference is not None and len(spec.models) == 2:
            check = _check_losses if condition.metric.row_loss else _check_classes
            check(settled, condition, condition.max_difference * (1 + _ROUNDING))


def _check_weights(settled: Settled, most: float) -> None:
    allowed, main = most * (1 + _SINGLE_PRECISION), settled.sections["main"]
    heaviest = main.sums["weight.highest"].max()
    if heaviest > allowed:
        raise _on_rows(
            settled,
            "beyond_max_weight",
            f"Some row has a weight of {heaviest:.9g}, but `max_weight` promises at most "
            f"{most:.9g}. Remove it, or give the largest weight in the population. "
            f"{_NOT_FROM_THE_ROWS}",
            "weight",
            pl.col("weight") > allowed,
        )


def _check_range(settled: Settled, condition: Condition, low: float, high: float) -> None:
    shape, slack = settled.shape, _SINGLE_PRECISION * min(max(-low, high), 10 * (high - low))
    roles = [*shape.audited_roles, *shape.further_roles]
    for role in roles + ["outcome"] * (condition.metric.inputs is Inputs.AMOUNTS):
        lowest, highest = _range_of(settled, role)
        if lowest < low - slack or highest > high + slack:
            named = "label" if role == "outcome" else role
            raise _on_rows(
                settled,
                "beyond_value_range",
                f"The column {quote(shape.columns[named])} runs from {lowest:.9g} to "
                f"{highest:.9g}, but `value_range` promises {low:.9g} to {high:.9g} for "
                f"`{condition.metric.name}`. Correct the values, clip the predictions in the model "
                f"itself, or give a range that holds for everybody. {_NOT_FROM_THE_ROWS}",
                named,
                ~pl.col(role).is_between(low - slack, high + slack),
            )


def _range_of(settled: Settled, role: str) -> tuple[float, float]:
    cells = settled.sections["main"] if role == "outcome" else settled.cells_with(role)
    if role == "outcome" and not settled.labels_are_numbers:
        lowest = highest = settled.is_positive(cells).astype(float)
    else:
        lowest, highest = cells.sums[f"{role}.lowest"], cells.sums[f"{role}.highest"]
    if np.isnan(lowest).any():
        raise spec_error(
            "An older tally file does not say how far the values run, so `value_range` cannot be "
            "checked. Tally the rows again.",
            "/value_range",
        )
    return float(lowest.min(initial=np.inf)), float(highest.max(initial=-np.inf))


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
    detail = (
        f"On some row the two models differ by {found:.6g} in `{condition.metric.name}`, but "
        f"`max_difference` promises at most {condition.max_difference:g}. Remove it, or give a "
        f"limit that the models cannot exceed on anyone. {_NOT_FROM_THE_ROWS}"
    )
    return _on_rows(settled, "beyond_max_difference", detail, "personalized", rows)


def _on_rows(settled: Settled, code: str, detail: str, role: str, rows: pl.Expr) -> FaultInTally:
    """A fault in the column with this role, on the audited rows that `rows` picks."""
    audited = settled.sections["main"].keys["personalized"].present()
    column = settled.shape.columns[role]
    return FaultInTally(code, detail, column, "personalized", audited, condition=rows)
