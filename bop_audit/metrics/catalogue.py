"""Every metric that a spec may name. To add one, see docs/contributing.md."""

from pkgutil import resolve_name

from bop_audit.metrics.definition import Metric

# Each line is a module of this package, and the name of a `Metric` in it.
_ENTRIES = (
    "rates:ERROR",
    "rates:FPR",
    "rates:FNR",
    "distances:SQUARED_ERROR",
    "distances:ABSOLUTE_ERROR",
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
