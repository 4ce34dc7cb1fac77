"""The sums of a tally's sections, as Polars aggregations over parsed rows."""

import polars as pl

from bop_audit.metrics.catalogue import loss_on_rows
from bop_audit.tables.counting.keys import first_bits, key_column
from bop_audit.tables.counting.numbers import LARGEST
from bop_audit.tally.shape import GAIN_BITS, SectionPlan, Shape


def section_query(rows: pl.LazyFrame, name: str, shape: Shape) -> pl.LazyFrame:
    """One section's cells: the keys of groups and cells, the `count`, and each sum by its name."""
    plan = shape.sections[name]
    # How many people a line stands for: one, a count, or its share of an averaged person.
    people = pl.col("count") if shape.count else pl.col("share") if shape.averaging else None
    if plan.loss:
        before, after = (loss_on_rows(plan.loss, r) for r in (plan.loss.baseline, "personalized"))
        rows = with_gains(
            rows.with_columns(before=before, after=after), pl.col("before") - pl.col("after")
        )
    sums = (
        gain_sums(plan, people if shape.count else None)
        if plan.loss
        else _row_sums(plan, shape, people)
    )
    count = pl.col("count").sum() if shape.count else pl.len()
    keys = map(key_column, (*shape.group_roles, *plan.keys))
    return rows.group_by(keys).agg(count=count, **{total: sums[total] for total in plan.sums})


def with_gains(rows: pl.LazyFrame, gain: pl.Expr) -> pl.LazyFrame:
    bins = first_bits(pl.col("gain"), GAIN_BITS).alias(key_column("gain_bin"))
    return rows.with_columns(gain=gain).with_columns(bins)


def gain_sums(plan: SectionPlan, count: pl.Expr | None = None) -> dict[str, pl.Expr]:
    """Over observations with the losses `before` and `after`, their `gain`, and any `weight`."""
    gain, weight = pl.col("gain"), _number("weight") if "weight" in plan.sums else None
    times = weight if count is None else count
    sums = {
        "baseline": _times(pl.col("before"), times).sum(),
        "personalized": _times(pl.col("after"), times).sum(),
        "gain": _times(gain, times).sum(),
        "lowest": gain.min(),
        "highest": gain.max(),
    }
    if count is not None:
        return sums | {"squares": ((gain - sums["gain"] / count.sum()).pow(2) * count).sum()}
    if weight is None:
        return sums | {"squares": gain.var(ddof=0) * pl.len()}
    weighted = gain * weight
    sums |= {"cross": (weighted * weight).sum(), "gain.squares": (weighted * weighted).sum()}
    return sums | _weight_sums(None)


def _row_sums(plan: SectionPlan, shape: Shape, people: pl.Expr | None) -> dict[str, pl.Expr]:
    sums = {"people": pl.col("share").sum(), **_weight_sums(people), **_evidence(plan.part, shape)}
    if plan.scores_of is not None:
        score = _number(plan.scores_of)
        mass = _times(_number("weight"), people) if shape.weight else people
        sums |= {"score": _times(score, mass).sum(), "lowest": score.min(), "highest": score.max()}
        sums |= {"expected": sums["score"], "observed": _times(_number("outcome"), mass).sum()}
    return sums | {f"{name}.highest": _number(name).max() for name in ("pseudo", "time")}


def _weight_sums(people: pl.Expr | None) -> dict[str, pl.Expr]:
    weight = _number("weight")
    return {
        "weight": _times(weight, people).sum(),
        "weight.squares": _times(weight * weight, people).sum(),
        "weight.highest": weight.max(),
    }


def _evidence(part: str, shape: Shape) -> dict[str, pl.Expr]:
    """What doubts are read from. Weights play no part."""
    count = pl.col("count") if shape.count else None
    generic, personalized = (_number(role) != 0 for role in ("generic", "personalized"))
    sums = {
        "lines": pl.len(),
        "generic.nonzero": generic.sum(),
        "personalized.nonzero": personalized.sum(),
        "both.nonzero": (generic & personalized).sum(),
    }
    values = {role: _number(role).clip(-LARGEST, LARGEST) for role in shape.described(part)}
    for role, value in values.items():
        repeats = None if role == "count" else count
        sums[f"{role}.sum"] = _times(value, repeats).sum()
        sums[f"{role}.squares"] = _times(value * value, repeats).sum()
        sums[f"{role}.lowest"], sums[f"{role}.highest"] = value.min(), value.max()
    if "product" in shape.evidence_sums(part):
        first, second = (values[role] for role in shape.roles_in(part))
        sums["product"] = _times(first * second, count).sum()
    return sums


def _number(role: str) -> pl.Expr:
    """Rows with a missing value get cells of their own, whose sums are never used."""
    return pl.col(role).cast(pl.Float64).fill_null(0)


def _times(values: pl.Expr, factor: pl.Expr | None) -> pl.Expr:
    return values if factor is None else values * factor
