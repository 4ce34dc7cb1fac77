"""Percentile bootstrap intervals for two models' generalized entropy, and for the change."""

import math

import numpy as np

from bop_audit.arrays import Amounts, Counts, Floats
from bop_audit.stats import entropy
from bop_audit.stats.randomness import stable_random


def benefit_counts(confusion: Amounts) -> Amounts:
    """Count the wrongly denied, the right and the wrongly granted, on a new first axis.

    Args:
        confusion: Counts by `[..., label, prediction]`, where 1 is the favourable outcome.

    >>> benefit_counts(np.array([[50, 7], [3, 40]])).tolist()
    [3, 90, 7]
    """
    right = confusion[..., 0, 0] + confusion[..., 1, 1]
    return np.array([confusion[..., 1, 0], right, confusion[..., 0, 1]])


def intervals(
    index: entropy.Index, pooled: Counts, *, level: float, resamples: int, seed: int
) -> Floats:
    """Two-sided intervals for each model's index, and for personalized less generic.

    Args:
        index: The orders of the index and the scale of benefits.
        pooled: Counts of all people by `[label, generic prediction, personalized prediction]`.
        level: The chance that an interval may miss, such as 0.05.
        resamples: The number of resamples to draw.
        seed: Fixes the draws, so that a stored result can be computed again.

    Returns:
        `[generic | personalized | change, α, lower | upper]`. An interval is NaN if some resample
        has no index, or if there are too few resamples to reach the tails.

    The personalized model mends half of the generic model's errors, so inequality falls:

    >>> index = entropy.Index(np.array([2.0]), a=1, c=1)
    >>> pooled = np.array([[[400, 0], [50, 50]], [[50, 50], [0, 400]]])
    >>> intervals(index, pooled, level=0.05, resamples=999, seed=1)[:, 0].round(2).tolist()
    [[0.09, 0.11], [0.04, 0.06], [-0.06, -0.04]]
    """
    ends = np.full((3, len(index.alphas), 2), np.nan)
    tail_rank = math.floor(round((resamples + 1) * level / 2, 9))
    if tail_rank < 1:
        return ends
    cells = pooled.ravel()
    # Only cells that occur are drawn, so that rounding can never put anyone in an empty one.
    draws = np.zeros((resamples, 8), dtype=np.int64)
    draws[:, cells > 0] = stable_random(seed).multinomial(
        cells.sum(), cells[cells > 0] / cells.sum(), size=resamples
    )
    joint = draws.reshape(-1, 2, 2, 2)
    generic = entropy.total(index, benefit_counts(joint[..., 0] + joint[..., 1]))
    personalized = entropy.total(index, benefit_counts(joint[:, :, 0] + joint[:, :, 1]))
    for series, values in enumerate((generic, personalized, personalized - generic)):
        values.sort(axis=1)
        ends[series] = np.where(
            np.isnan(values[:, -1:]), np.nan, values[:, [tail_rank - 1, -tail_rank]]
        )
    return ends
