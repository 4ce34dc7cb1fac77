"""The squared error of a probability. No row can gain more than 1, so bounds have a guarantee."""

from bop_audit.metrics.definition import Inputs
from bop_audit.metrics.distances import SQUARED_ERROR, squared
from bop_audit.metrics.row_losses import mean_loss

BRIER = mean_loss(
    "brier",
    "Brier score",
    squared,
    inputs=Inputs.PROBABILITIES,
    reach=1.0,
    without_reach=SQUARED_ERROR.name,
    explanation="The Brier score is the mean squared gap between a probability and the outcome.",
)
