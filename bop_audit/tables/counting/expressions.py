"""Each key and each sum of a tally, as a Polars expression on a batch of parsed rows."""

from collections.abc import Sequence

import polars as pl

from bop_audit.metrics.catalogue import METRICS
from bop_audit.tally.shape import SCORE_STEPS, KeptLoss, SectionPlan, Shape

_SCORE_EDGES = [step / SCORE_STEPS for step in range(1, SCORE_STEPS + 1)]
_FEW_EDGES = 16  # up to here, comparing with each edge is quicker than searching


def row_values(plan: SectionPlan) -> list[dict[str, pl.Expr]]:
    """The columns to add before a section is counted. Each step may use those before it."""
    if plan.loss is None:
        return []
    losses = {
        "baseline_loss": row_loss(plan.loss, plan.loss.baseline),
        "personalized_loss": row_loss(plan.loss, "personalized"),
    }
    return [losses, {"gain": pl.col("baseline_loss") - pl.col("personalized_loss")}]


def row_loss(kept: KeptLoss, role: str) -> pl.Expr:
    # Rows with a gap get cells of their own, whose sums are never used.
    outcome = pl.lit(float(kept.reading == "positive"))
    if kept.reading == "number" and METRICS[kept.metric].needs_label:
        outcome = pl.col("outcome").fill_null(0)
    loss = METRICS[kept.metric].row_loss
    assert loss is not None
    return loss(pl.col(role).fill_null(0), outcome)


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
    if shape.score is not None:
        keys["score"] = _edges_reached(pl.col("score"), _SCORE_EDGES)
    if shape.losses:
        keys["gain_bin"] = (pl.col("gain").reinterpret(dtype=pl.UInt64) // 2**52).cast(pl.UInt16)
    return keys


def sum_expressions(plan: SectionPlan) -> dict[str, pl.Expr]:
    if plan.loss is None:
        return {}
    gain = pl.col("gain")
    return {
        "baseline": pl.col("baseline_loss").sum(),
        "personalized": pl.col("personalized_loss").sum(),
        "gain": gain.sum(),
        "squares": gain.var(ddof=0) * pl.len(),
        "lowest": gain.min(),
        "highest": gain.max(),
    }


def _edges_reached(value: pl.Expr, edges: Sequence[float]) -> pl.Expr:
    """How many of the rising edges are at or below the value. Null stays null."""
    if len(edges) <= _FEW_EDGES:
        reached = [(value >= edge).cast(pl.UInt8) for edge in edges]
        return pl.sum_horizontal(reached, ignore_nulls=False)
    found = pl.lit(pl.Series(edges, dtype=pl.Float64)).search_sorted(value, side="right")
    return pl.when(value.is_not_null()).then(found)
