"""What the metrics share whose risk is the mean of a real-valued loss on each row."""

from collections.abc import Callable

import numpy as np
import polars as pl

from bop_audit.arrays import count_by, ratio
from bop_audit.metrics.definition import Condition, Inputs, Metric
from bop_audit.metrics.histograms import histogram, weights_by_group
from bop_audit.metrics.observations import Observed, RealGains
from bop_audit.tally.comparison import Comparison
from bop_audit.tally.sections import pool

_ROUNDING = 8 * np.finfo(np.float64).eps


def mean_loss(
    name: str,
    words: str,
    loss: Callable[[pl.Expr, pl.Expr], pl.Expr],
    *,
    inputs: Inputs,
    loss_bound: float | None = None,
    bound_from_range: Callable[[float, float], float] | None = None,
    bound_on_probabilities: float | None = None,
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
        loss_bound=loss_bound,
        bound_from_range=bound_from_range,
        bound_on_probabilities=bound_on_probabilities,
        row_loss=loss,
        observe=observe_losses,
    )


def span(low: float, high: float) -> float:
    return high - low


def observe_losses(comparison: Comparison, condition: Condition) -> Observed:
    losses, groups = comparison.losses[condition.question], comparison.groups
    cells = losses.cells
    rows = count_by(cells.group, cells.count, groups)
    sums = pool(cells.group, cells.count, cells.sums, groups)
    means = np.array([sums[name] for name in ("baseline", "personalized", "gain")])
    means = ratio(means, sums.get("weight", rows))
    baseline, risk, gain = np.where(np.isfinite(means), means, np.nan)
    gain = np.clip(gain, sums["lowest"], sums["highest"])  # a long sum may round past them

    bins = histogram(cells, groups)
    squares = sums["squares"] if bins.weight is None else rows * bins.moments()[2] ** 2
    # 0.3 − 0.2 and 0.4 − 0.3 differ only by rounding, which must not pass for a tiny variance.
    rounding = _ROUNDING * np.nan_to_num(np.maximum(np.abs(baseline), np.abs(risk)))
    largest = float(np.maximum(sums["highest"], -sums["lowest"]).max(initial=0))
    metric = condition.metric
    are_probabilities = metric.inputs is Inputs.PROBABILITIES or losses.are_probabilities
    sample = RealGains(
        squares=np.where(sums["highest"] - sums["lowest"] <= rounding, 0.0, squares),
        rarer_label_rows=None if losses.by_label is None else losses.by_label.min(axis=1),
        largest=largest if largest > rounding.max(initial=0) else 0.0,
        bins=bins,
        is_binned=losses.is_binned,
        implied_bound=metric.bound_on_probabilities if are_probabilities else None,
    )
    return Observed(rows, baseline, risk, gain, sample, weights=weights_by_group(cells, groups))
