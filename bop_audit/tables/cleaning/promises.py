"""Refuse rows that break what the spec promises about losses, values, weights and probabilities."""

import numpy as np
import polars as pl

from bop_audit.arrays import Flags
from bop_audit.errors import spec_error
from bop_audit.metrics.catalogue import loss_on_rows
from bop_audit.metrics.definition import Condition, Inputs
from bop_audit.schemas.spec import Spec
from bop_audit.tables.cleaning.resolved import Resolved
from bop_audit.tables.faults import FaultInTally, quote
from bop_audit.tally.sections import Cells
from bop_audit.tally.shape import OUTSIDE_UNIT_RANGE, LabelReading

_ROUNDING = 1e-9  # 0.8 − 0.1 is a little over 0.7 as floats
_SINGLE_PRECISION = 1e-7  # 0.99 is a little more when it was stored in 32 bits
_CELLS_LOOKED_UP = 20
_NOT_FROM_THE_ROWS = "One read off these rows guarantees nothing."


def check_promises(resolved: Resolved, spec: Spec) -> None:
    if spec.max_weight is not None:
        _check_weights(resolved, spec.max_weight)
    for condition in spec.conditions:
        if condition.value_range is not None:
            _check_range(resolved, condition, *condition.value_range)
        if condition.metric.cuts_probabilities:
            _require_probabilities(resolved, condition)
        if condition.max_difference is not None and len(spec.models) == 2:
            check = _check_losses if condition.metric.row_loss else _check_classes
            check(resolved, condition, condition.max_difference * (1 + _ROUNDING))


def _check_weights(resolved: Resolved, most: float) -> None:
    allowed, main = most * (1 + _SINGLE_PRECISION), resolved.sections["main"]
    heaviest = main.sums["weight.highest"].max()
    if heaviest > allowed:
        raise _on_rows(
            resolved,
            "beyond_max_weight",
            f"Some row has a weight of {heaviest:.9g}, but `max_weight` promises at most "
            f"{most:.9g}. Remove it, or give the largest weight in the population. "
            f"{_NOT_FROM_THE_ROWS}",
            "weight",
            pl.col("weight") > allowed,
        )


def _check_range(resolved: Resolved, condition: Condition, low: float, high: float) -> None:
    shape, slack = resolved.shape, _SINGLE_PRECISION * min(max(-low, high), 10 * (high - low))
    roles = [*shape.audited_roles, *shape.further_roles]
    if condition.prefix:
        roles = [condition.prefix + role for role in shape.audited_roles]
    fix = "clip the predictions in the model itself"
    if shape.has_arms:
        fix = 'set `beyond_range` to "clip"'
    for role in roles + ["outcome"] * (condition.metric.inputs is Inputs.AMOUNTS):
        lowest, highest = _range_of(resolved, role)
        if lowest < low - slack or highest > high + slack:
            named = "label" if role == "outcome" else role
            raise _on_rows(
                resolved,
                "beyond_value_range",
                f"The column {quote(shape.columns[named])} runs from {lowest:.9g} to "
                f"{highest:.9g}, but `value_range` promises {low:.9g} to {high:.9g} for "
                f"`{condition.metric.name}`. Correct the values, {fix}, "
                f"or give a range that holds for everybody. {_NOT_FROM_THE_ROWS}",
                named,
                ~pl.col(role).is_between(low - slack, high + slack),
            )


def _range_of(resolved: Resolved, role: str) -> tuple[float, float]:
    cells = resolved.sections["main"] if role == "outcome" else resolved.cells_with(role)
    if role == "outcome" and not resolved.labels_are_numbers:
        lowest = highest = resolved.is_positive(cells).astype(float)
    else:
        lowest, highest = cells.sums[f"{role}.lowest"], cells.sums[f"{role}.highest"]
    if np.isnan(lowest).any():
        raise spec_error(
            "An older tally file does not say how far the values run, so `value_range` cannot be "
            "checked. Tally the rows again.",
            "/value_range",
        )
    return float(lowest.min(initial=np.inf)), float(highest.max(initial=-np.inf))


def _require_probabilities(resolved: Resolved, condition: Condition) -> None:
    outside = str(OUTSIDE_UNIT_RANGE)
    for role, column in resolved.shape.models.items():
        part = resolved.shape.part_of(role)
        if part in resolved.sections and outside in resolved.sections[part].keys[role].present():
            raise FaultInTally(
                "not_a_probability",
                f"Under `{condition.metric.name}` the column {quote(column)} must hold "
                "probabilities, from 0 to 1. Convert it, or use `cost` for scores on another "
                "scale.",
                column,
                role,
                [outside],
            )


def _check_losses(resolved: Resolved, condition: Condition, most: float) -> None:
    cells = resolved.true_losses("generic", condition)
    extreme = np.maximum(cells.sums["highest"], -cells.sums["lowest"])
    if extreme.max(initial=0) <= most:
        return

    def beyond(reading: LabelReading) -> pl.Expr:
        before, after = (
            loss_on_rows(condition.kept(role, reading), role)
            for role in ("generic", "personalized")
        )
        return (before - after).abs() > most

    if resolved.labels_are_numbers or condition.is_given:
        rows = beyond("number")
    else:
        positive = cells.keys["label"].take(resolved.labels(cells) == resolved.classes.positive)
        is_positive = pl.col("key label").is_in(
            pl.Series(positive.present(), dtype=pl.String).implode()
        )
        rows = pl.when(is_positive).then(beyond("positive")).otherwise(beyond("negative"))
    raise _refusal(
        resolved, condition, extreme.max(), rows & _in_cells(resolved, cells, extreme > most)
    )


def _check_classes(resolved: Resolved, condition: Condition, most: float) -> None:
    main = resolved.sections["main"]
    used, before, after = resolved.priced(main, "generic", condition)
    extreme = used * np.abs(before - after)
    if extreme.max(initial=0) > most:
        raise _refusal(
            resolved, condition, extreme.max(), _in_cells(resolved, main, extreme > most)
        )


def _in_cells(resolved: Resolved, cells: Cells, chosen: Flags) -> pl.Expr:
    """The rows whose label and predictions are those of some chosen cell."""
    names = resolved.shape.sections["main"].keys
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


def _refusal(resolved: Resolved, condition: Condition, found: float, rows: pl.Expr) -> FaultInTally:
    detail = (
        f"On some row the two models differ by {found:.6g} in `{condition.metric.name}`, but "
        f"`max_difference` promises at most {condition.max_difference:g}. Remove it, or give a "
        f"limit that the models cannot exceed on anyone. {_NOT_FROM_THE_ROWS}"
    )
    return _on_rows(resolved, "beyond_max_difference", detail, "personalized", rows)


def _on_rows(resolved: Resolved, code: str, detail: str, role: str, rows: pl.Expr) -> FaultInTally:
    """A fault in the column with this role, on the audited rows that `rows` picks."""
    audited = resolved.sections["main"].keys["personalized"].present()
    column = resolved.shape.columns[role]
    return FaultInTally(code, detail, column, "personalized", audited, condition=rows)
