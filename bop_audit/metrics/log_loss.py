"""Minus the logarithm of the probability that a model gave to the true class."""

import polars as pl

from bop_audit.metrics.definition import Inputs
from bop_audit.metrics.row_losses import mean_loss

_CLIP = 1e-15  # so that one confident mistake does not make the loss infinite


def _loss(predicted: pl.Expr, outcome: pl.Expr) -> pl.Expr:
    clipped = predicted.clip(_CLIP, 1 - _CLIP)
    return -pl.when(outcome == 1).then(clipped.log()).otherwise((-clipped).log1p())


LOG_LOSS = mean_loss("log_loss", "log loss", _loss, inputs=Inputs.PROBABILITIES)
