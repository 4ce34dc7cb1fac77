"""What the metrics share whose risk is the mean of a real-valued loss on each row."""

from collections.abc import Callable

import numpy as np
import polars as pl

from bop_audit.metrics.definition import Condition, Inputs, Metric
from bop_audit.metrics.observations import Observed, RealGains
from bop_audit.tally.cleaned import Comparison
from bop_audit.tally.shape import LabelReading


def mean_loss(
    name: str,
    words: str,
    loss: Callable[[pl.Expr, pl.Expr], pl.Expr],
    *,
    inputs: Inputs,
    reach: float | None = None,
    without_reach: str | None = None,
    explanation: str = "",
) -> Metric:
    """A metric from a row's loss, as a function of its prediction and its outcome.

    The outcome is 1 or 0 where there are two classes, and otherwise the label as a number.
    """
    return Metric(
        name=name,
        words=words,
        explanation=explanation,
        inputs=inputs,
        needs_two_classes=inputs is Inputs.PROBABILITIES,
        reach=reach,
        without_reach=name if reach is None else without_reach,
        row_loss=loss,
        observe=_observe,
    )


def loss_on_rows(metric: Metric, role: str, reading: LabelReading) -> pl.Expr:
    """One model's loss on each of a batch's parsed rows."""
    assert metric.row_loss is not None
    # Rows with a gap get cells of their own, whose sums are never used.
    outcome = pl.lit(float(reading == "positive"))
    if reading == "number" and metric.needs_label:
        outcome = pl.col("outcome").fill_null(0)
    return metric.row_loss(pl.col(role).fill_null(0), outcome)


def _observe(comparison: Comparison, condition: Condition) -> Observed:
    losses = comparison.losses[condition.metric.name]
    means = np.array([losses.baseline, losses.personalized, losses.gain])
    baseline, risk, gain = np.where(np.isfinite(means) & (losses.rows > 0), means, np.nan)
    sample = RealGains(losses.squares, losses.rarer_label_rows, losses.largest, losses.bins)
    return Observed(losses.rows, baseline, risk, gain, sample)
