"""The keys by which rows are counted. Among parsed rows, each is the column `key NAME`."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from bop_audit.arrays import ABOVE_ROUNDING
from bop_audit.tables.values import as_text, coded
from bop_audit.tally.coded import Coded
from bop_audit.tally.shape import (
    COARSE_STEPS,
    FINE_STEPS,
    LOG_ODDS_LIMIT,
    SCORE_STEPS,
    WEIGHT_BITS,
    Shape,
)

_SCORE_EDGES = [step / SCORE_STEPS for step in range(1, SCORE_STEPS + 1)]
_NARROW_FLOATS: dict[type, type[np.floating]] = {pl.Float16: np.float16, pl.Float32: np.float32}


def key_column(name: str) -> str:
    return f"key {name}"


def number_keys(role: str, source: pl.DataType, shape: Shape) -> dict[str, pl.Expr]:
    """The keys that are made from one column of numbers, which was read with the type `source`."""
    value = pl.col(role)
    if role == "weight":
        return {"weighs": (value > 0).cast(pl.UInt8), "weight_bin": first_bits(value, WEIGHT_BITS)}
    if role == "score":
        return {role: _edges_reached(value, _SCORE_EDGES)}
    if role in shape.group_roles:
        edges = shape.attributes[shape.group_roles.index(role)].bins
        return {role: _edges_reached(value, [_in_precision(edge, source) for edge in edges])}
    keys = {role: ((value < 0) | (value > 1)).cast(pl.UInt8)}
    for thresholds in shape.thresholds_of(role):
        reaches = value >= _in_precision(thresholds.of(role), source)
        keys[thresholds.key(role)] = reaches.cast(pl.UInt8)
    if shape.calibration:
        keys[f"{role}.step"] = _edges_reached(value, _SCORE_EDGES)
    if shape.has_grids:
        keys[f"{role}.fine"] = _fine_step(value, *shape.score_ranges.of(role))
        keys[f"{role}.coarse"] = keys[f"{role}.fine"] // (FINE_STEPS // COARSE_STEPS)
    return keys


def coded_key(rows: pl.DataFrame, name: str, shape: Shape) -> Coded:
    values = rows[key_column(name)]
    if name in shape.numbered_keys:
        return Coded.of_integers(values.cast(pl.Int64).fill_null(-1).to_numpy())
    return coded(values, shape.columns.get(name, name))


def with_text_keys(rows: pl.DataFrame, shape: Shape) -> pl.DataFrame:
    """Keys keep the type that they were read with, until rows of several batches must meet."""
    return rows.with_columns(
        as_text(rows[key_column(role)], column).alias(key_column(role))
        for role, column in shape.columns.items()
        if key_column(role) in rows.columns and role not in shape.numbered_keys
    )


def first_bits(value: pl.Expr, bits: int) -> pl.Expr:
    """The first bits of each float, of which 12 are its sign and power of two. −0 counts as 0."""
    as_integer = (value * ABOVE_ROUNDING).reinterpret(dtype=pl.UInt64)
    return ((as_integer // (1 << (64 - bits))).cast(pl.UInt16)) * (value != 0)


def _in_precision(edge: float, source: pl.DataType) -> float:
    """A threshold or a bin's edge, such that a value which equals it in its own precision does.

    Narrow floats are read by their shortest digits, so the edge is rounded and read likewise.
    Text may have been written from 32 bits, if the edge is exactly such a float.
    """
    with np.errstate(over="ignore"):
        if narrow := _NARROW_FLOATS.get(type(source)):
            return float(str(narrow(edge)))
        if source == pl.String and float(np.float32(edge)) == edge:
            return min(edge, float(str(np.float32(edge))))
    return edge


def _fine_step(score: pl.Expr, low: float, high: float) -> pl.Expr:
    # Each operation keeps the order of the scores, so a higher step always means a higher score.
    log_odds = ((score - low) / (high - score)).log().clip(-LOG_ODDS_LIMIT, LOG_ODDS_LIMIT)
    return ((log_odds + LOG_ODDS_LIMIT) * FINE_STEPS).cast(pl.UInt16)


def _edges_reached(value: pl.Expr, edges: Sequence[float]) -> pl.Expr:
    """How many of the rising edges are at or below the value. Null stays null."""
    found = pl.lit(pl.Series(edges, dtype=pl.Float64)).search_sorted(value, side="right")
    return pl.when(value.is_not_null()).then(found)
