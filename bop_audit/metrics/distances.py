"""How far a prediction lies from the outcome."""

import polars as pl

from bop_audit.metrics.definition import Inputs
from bop_audit.metrics.row_losses import mean_loss, span


def squared(predicted: pl.Expr, outcome: pl.Expr) -> pl.Expr:
    return (predicted - outcome).pow(2)


def absolute(predicted: pl.Expr, outcome: pl.Expr) -> pl.Expr:
    return (predicted - outcome).abs()


SQUARED_ERROR = mean_loss(
    "squared_error",
    "squared error",
    squared,
    inputs=Inputs.AMOUNTS,
    bound_from_range=lambda low, high: span(low, high) ** 2,
    bound_on_probabilities=1.0,
)
ABSOLUTE_ERROR = mean_loss(
    "absolute_error",
    "absolute error",
    absolute,
    inputs=Inputs.AMOUNTS,
    bound_from_range=span,
    bound_on_probabilities=1.0,
)
