"""Losses for counts, costs and quantiles."""

from dataclasses import replace
from functools import cache

import polars as pl

from bop_audit.metrics.definition import Inputs, Metric
from bop_audit.metrics.row_losses import mean_loss, span


@cache
def _deviance(power: float) -> Metric:
    def loss(mean: pl.Expr, outcome: pl.Expr) -> pl.Expr:
        log_ratio = pl.when(outcome > 0).then((outcome / mean).log()).otherwise(0)
        if power == 1:
            return 2 * (outcome * log_ratio - outcome + mean)
        if power == 2:
            return 2 * (outcome / mean - log_ratio - 1)
        return 2 * (
            outcome.pow(2 - power) / ((1 - power) * (2 - power))
            - outcome * mean.pow(1 - power) / (1 - power)
            + mean.pow(2 - power) / (2 - power)
        )

    family = {1.0: "Poisson", 2.0: "Gamma"}.get(power, "Tweedie")
    metric = mean_loss(
        "deviance",
        f"{family} deviance",
        loss,
        inputs=Inputs.AMOUNTS,
        explanation="Deviance is lowest where a model predicts each person's true mean.",
    )
    return replace(
        metric, needs_amounts=True, parameter_name="power", parameter=power, at=_deviance
    )


@cache
def _pinball(quantile: float) -> Metric:
    def loss(predicted: pl.Expr, outcome: pl.Expr) -> pl.Expr:
        short = outcome - predicted
        return pl.max_horizontal(quantile * short, (quantile - 1) * short)

    metric = mean_loss(
        "pinball",
        "pinball loss",
        loss,
        inputs=Inputs.AMOUNTS,
        bound_from_range=lambda low, high: span(low, high) * max(quantile, 1 - quantile),
        explanation=(
            f"Pinball loss is lowest where a model predicts the true {quantile:g} quantile."
        ),
    )
    return replace(
        metric, needs_amounts=True, parameter_name="quantile", parameter=quantile, at=_pinball
    )


DEVIANCE, PINBALL = _deviance(1.0), _pinball(0.5)
