"""The squared error of a probability. No row can gain more than 1, so bounds have a guarantee."""

from bop_audit.metrics.definition import Inputs
from bop_audit.metrics.distances import squared
from bop_audit.metrics.row_losses import mean_loss


def _bound_from_range(low: float, high: float) -> float:
    low, high = max(low, 0), min(high, 1)
    return max(high**2 - low**2, (1 - low) ** 2 - (1 - high) ** 2)


BRIER = mean_loss(
    "brier",
    "Brier score",
    squared,
    inputs=Inputs.PROBABILITIES,
    loss_bound=1.0,
    bound_from_range=_bound_from_range,
    explanation="The Brier score is the mean squared gap between a probability and the outcome.",
)
