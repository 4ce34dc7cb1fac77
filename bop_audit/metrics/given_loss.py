"""A loss or a score that the caller has computed: the model columns hold it already."""

from dataclasses import replace

import polars as pl

from bop_audit.metrics.definition import Condition, Inputs
from bop_audit.metrics.observations import Observed
from bop_audit.metrics.row_losses import mean_loss, observe_losses, span
from bop_audit.tally.comparison import Comparison

_MEAN_SCORES = "generic_score", "personalized_score"


def _as_given(given: pl.Expr, _: pl.Expr) -> pl.Expr:
    return given


def _negated(given: pl.Expr, _: pl.Expr) -> pl.Expr:
    return -given


def _observe_scores(comparison: Comparison, condition: Condition) -> Observed:
    seen = observe_losses(comparison, condition)
    means = 0 - seen.baseline_risk, 0 - seen.risk  # a bare minus would make 0 into −0
    return replace(seen, extra=dict(zip(_MEAN_SCORES, means, strict=True)))


LOSS = mean_loss("loss", "loss", _as_given, inputs=Inputs.LOSSES, bound_from_range=span)
SCORE = replace(
    LOSS,
    name="score",
    words="score",
    row_loss=_negated,
    bound_on_probabilities=1.0,  # a pass or a fail
    merit_fields=_MEAN_SCORES,
    extra_fields=_MEAN_SCORES,
    observe=_observe_scores,
)
