"""What the metrics share whose risk is the mean of a real-valued loss on each row."""

from collections.abc import Callable

import numpy as np
import polars as pl

from bop_audit.metrics.definition import Condition, Inputs, Metric
from bop_audit.metrics.observations import Observed, RealGains
from bop_audit.tally.cleaned import Comparison


def mean_loss(
    name: str,
    words: str,
    loss: Callable[[pl.Expr, pl.Expr], pl.Expr],
    *,
    inputs: Inputs,
    reach: float | None = None,
) -> Metric:
    """A metric from a row's loss, as a function of its prediction and its outcome.

    The outcome is 1 or 0 where there are two classes, and otherwise the label as a number.
    """
    return Metric(
        name=name,
        words=words,
        inputs=inputs,
        needs_two_classes=inputs is Inputs.PROBABILITIES,
        reach=reach,
        row_loss=loss,
        observe=_observe,
    )


def _observe(comparison: Comparison, condition: Condition) -> Observed:
    losses = comparison.losses[condition.metric.name]
    means = np.array([losses.baseline, losses.personalized, losses.gain])
    baseline, risk, gain = np.where(np.isfinite(means) & (losses.rows > 0), means, np.nan)
    sample = RealGains(losses.squares, losses.rarer_label_rows)
    return Observed(losses.rows, baseline, risk, gain, sample)
