"""Minus the logarithm of the probability that a model gave to the true class."""

import math

import polars as pl

from bop_audit.metrics.definition import Inputs
from bop_audit.metrics.row_losses import mean_loss

_CLIP = 1e-15  # so that one confident mistake does not make the loss infinite


def _loss(predicted: pl.Expr, outcome: pl.Expr) -> pl.Expr:
    clipped = predicted.clip(_CLIP, 1 - _CLIP)
    return -pl.when(outcome == 1).then(clipped.log()).otherwise((-clipped).log1p())


def _bound_from_range(low: float, high: float) -> float:
    low, high = (min(max(end, _CLIP), 1 - _CLIP) for end in (low, high))
    return max(math.log(high / low), math.log((1 - low) / (1 - high)))


LOG_LOSS = mean_loss(
    "log_loss",
    "log loss",
    _loss,
    inputs=Inputs.PROBABILITIES,
    bound_from_range=_bound_from_range,
    bound_on_probabilities=_bound_from_range(0, 1),
)
