"""Any loss that the caller has computed: the model columns hold it already."""

import polars as pl

from bop_audit.metrics.definition import Inputs
from bop_audit.metrics.row_losses import mean_loss, span


def _loss(given: pl.Expr, _: pl.Expr) -> pl.Expr:
    return given


LOSS = mean_loss("loss", "loss", _loss, inputs=Inputs.LOSSES, bound_from_range=span)
