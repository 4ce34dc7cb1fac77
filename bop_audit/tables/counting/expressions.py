"""Each key and each sum of a tally, as a Polars expression on a batch of parsed rows."""

from collections.abc import Sequence
from functools import reduce
from operator import mul

import polars as pl

from bop_audit.metrics.catalogue import METRICS
from bop_audit.metrics.row_losses import loss_on_rows
from bop_audit.tables.counting.numbers import LARGEST
from bop_audit.tally.shape import (
    COARSE_STEPS,
    FINE_STEPS,
    GAIN_BITS,
    LOG_ODDS_LIMIT,
    SCORE_STEPS,
    WEIGHT_BITS,
    SectionPlan,
    Shape,
)

_SCORE_EDGES = [step / SCORE_STEPS for step in range(1, SCORE_STEPS + 1)]
_FEW_EDGES = 16  # up to here, comparing with each edge is quicker than searching


def row_values(plan: SectionPlan) -> list[dict[str, pl.Expr]]:
    """The columns to add before a section is counted. Each step may use those before it."""
    if plan.loss is None:
        return []
    metric, reading = METRICS[plan.loss.metric], plan.loss.reading
    losses = {
        "baseline_loss": loss_on_rows(metric, plan.loss.baseline, reading),
        "personalized_loss": loss_on_rows(metric, "personalized", reading),
    }
    return [losses, {"gain": pl.col("baseline_loss") - pl.col("personalized_loss")}]


def key_expressions(shape: Shape) -> dict[str, pl.Expr]:
    """Every key that is made from a number. Any other key is the column of its name."""
    keys = {
        role: _edges_reached(pl.col(role), attribute.bins)
        for role, attribute in zip(shape.group_roles, shape.attributes, strict=True)
        if attribute.bins
    }
    for role in shape.models if shape.scored else ():
        score = pl.col(role)
        keys[role] = ((score < 0) | (score > 1)).cast(pl.UInt8)
        for thresholds in shape.thresholds_of(role):
            keys[thresholds.key(role)] = (score >= thresholds.of(role)).cast(pl.UInt8)
        if shape.calibration:
            keys[f"{role}.step"] = _edges_reached(score, _SCORE_EDGES)
        if shape.ranked:
            keys[f"{role}.fine"] = fine = _fine_step(score, *shape.score_ranges.of(role))
            keys[f"{role}.coarse"] = fine // (FINE_STEPS // COARSE_STEPS)
    if shape.score is not None:
        keys["score"] = _edges_reached(pl.col("score"), _SCORE_EDGES)
    if shape.losses:
        keys["gain_bin"] = _first_bits(pl.col("gain"), GAIN_BITS)
    if shape.weight is not None:
        keys["weighs"] = (pl.col("weight") > 0).cast(pl.UInt8)
        keys["weight_bin"] = _first_bits(pl.col("weight").abs(), WEIGHT_BITS)
    return keys


def moment_expressions(shape: Shape, people: pl.Expr | None) -> dict[str, pl.Expr]:
    """The moments in the section `main`. `people` is how many each line stands for, unless one."""

    def number(role: str) -> pl.Expr:
        return pl.col(role).cast(pl.Float64).fill_null(0).clip(-LARGEST, LARGEST)

    def total(value: pl.Expr, *, by_line: bool = False) -> pl.Expr:
        return (value if people is None or by_line else value * people).sum()

    sums = {
        "product": total(number("generic") * number("personalized")),
        "lines": pl.len().cast(pl.Float64),
    }
    for role in shape.described:
        value, by_line = number(role), role == "count"
        sums[f"{role}.sum"] = total(value, by_line=by_line)
        sums[f"{role}.squares"] = total(value * value, by_line=by_line)
        sums[f"{role}.lowest"], sums[f"{role}.highest"] = value.min(), value.max()
    return {name: sums[name] for name in shape.sections["main"].sums if name in sums}


def sum_expressions(plan: SectionPlan, people: pl.Expr | None) -> dict[str, pl.Expr]:
    """Every other sum. `people` is how many each line stands for: a count, or a share of one.

    Losses are never summed over lines of several people, and shares are averaged elsewhere.
    """
    weight = pl.col("weight")
    factors = [] if people is None or plan.loss else [people]
    factors += [weight] * ("weight" in plan.sums)

    def total(*values: pl.Expr) -> pl.Expr:
        return reduce(mul, [*factors, *values]).sum()

    sums = {}
    if "people" in plan.sums and people is not None:
        sums["people"] = people.sum()
    if "weight" in plan.sums:
        sums |= {"weight": total(), "weight.squares": total(weight), "weight.highest": weight.max()}
    if plan.scores_of is not None:
        score = pl.col(plan.scores_of).fill_null(0)
        sums |= {"score": total(score), "lowest": score.min(), "highest": score.max()}
    if plan.loss is not None:
        gain = pl.col("gain")
        sums |= {
            "baseline": total(pl.col("baseline_loss")),
            "personalized": total(pl.col("personalized_loss")),
            "gain": total(gain),
            "squares": gain.var(ddof=0) * pl.len(),
            "cross": total(weight, gain),
            "gain.squares": total(weight, gain, gain),
            "lowest": gain.min(),
            "highest": gain.max(),
        }
    return {name: sums[name] for name in plan.sums if name in sums}


def _first_bits(value: pl.Expr, bits: int) -> pl.Expr:
    return (value.reinterpret(dtype=pl.UInt64) // (1 << (64 - bits))).cast(pl.UInt16)


def _fine_step(score: pl.Expr, low: float, high: float) -> pl.Expr:
    # Each operation keeps the order of the scores, so a higher step always means a higher score.
    log_odds = ((score - low) / (high - score)).log().clip(-LOG_ODDS_LIMIT, LOG_ODDS_LIMIT)
    return ((log_odds + LOG_ODDS_LIMIT) * FINE_STEPS).cast(pl.UInt16)


def _edges_reached(value: pl.Expr, edges: Sequence[float]) -> pl.Expr:
    """How many of the rising edges are at or below the value. Null stays null."""
    if len(edges) <= _FEW_EDGES:
        reached = [(value >= edge).cast(pl.UInt8) for edge in edges]
        return pl.sum_horizontal(reached, ignore_nulls=False)
    found = pl.lit(pl.Series(edges, dtype=pl.Float64)).search_sorted(value, side="right")
    return pl.when(value.is_not_null()).then(found)
