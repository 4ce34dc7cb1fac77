"""The keys that a tally makes from numbers, as Polars expressions on a batch of parsed rows."""

from collections.abc import Sequence

import polars as pl

from bop_audit.tally.shape import (
    FINE_STEPS,
    LOG_ODDS_LIMIT,
    SCORE_STEPS,
    WEIGHT_BITS,
    Shape,
)

_SCORE_EDGES = [step / SCORE_STEPS for step in range(1, SCORE_STEPS + 1)]
_FEW_EDGES = 16  # up to here, comparing with each edge is quicker than searching


def key_expressions(shape: Shape) -> dict[str, pl.Expr]:
    """Every key that is made from a number. A key of text is the column of its name."""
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
            keys[f"{role}.fine"] = _fine_step(score, *shape.score_ranges.of(role))
    if shape.score is not None:
        keys["score"] = _edges_reached(pl.col("score"), _SCORE_EDGES)
    if shape.weight is not None:
        keys["weighs"] = (pl.col("weight") > 0).cast(pl.UInt8)
        keys["weight_bin"] = _first_bits(pl.col("weight").abs(), WEIGHT_BITS)
    return keys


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
