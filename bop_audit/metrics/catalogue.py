"""Every metric that a spec may name. To add one, see docs/contributing.md."""

from pkgutil import resolve_name

import polars as pl

from bop_audit.metrics.definition import Metric
from bop_audit.tally.shape import KeptLoss

# Each line is a module of this package, and the name of a `Metric` in it.
_ENTRIES = (
    "rates:ERROR",
    "rates:FPR",
    "rates:FNR",
    "distances:SQUARED_ERROR",
    "distances:ABSOLUTE_ERROR",
    "amounts:DEVIANCE",
    "amounts:PINBALL",
    "log_loss:LOG_LOSS",
    "given_loss:LOSS",
    "given_loss:SCORE",
    "brier:BRIER",
    "costs:COST",
    "costs:NET_BENEFIT",
    "auc:AUC",
)
METRICS: dict[str, Metric] = {
    metric.name: metric for metric in (resolve_name(f"{__package__}.{e}") for e in _ENTRIES)
}


def metric_at(name: str, parameter: float | None) -> Metric:
    metric = METRICS[name]
    return metric.at(parameter) if metric.at and parameter is not None else metric


def loss_on_rows(loss: KeptLoss, role: str) -> pl.Expr:
    """One model's loss on each of a batch's parsed rows."""
    metric = metric_at(loss.metric, loss.parameter)
    assert metric.row_loss is not None
    # Rows with a gap get cells of their own, whose sums are never used.
    outcome, stand_in = pl.lit(float(loss.reading == "positive")), int(metric.needs_amounts)
    if loss.reading == "number" and metric.needs_label:
        outcome = pl.col("outcome").fill_null(stand_in)
    return metric.row_loss(pl.col(loss.prefix + role).fill_null(stand_in), outcome)
