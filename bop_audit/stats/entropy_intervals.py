"""Percentile bootstrap intervals for two models' generalized entropy, and for the change."""

import math

import numpy as np

from bop_audit.arrays import Counts, Floats
from bop_audit.stats import entropy
from bop_audit.stats.randomness import stable_random


def benefit_counts(confusion: Counts) -> Counts:
    """From `[..., label, prediction]`, with 1 the favourable outcome, to `[3, ...]`."""
    right = confusion[..., 0, 0] + confusion[..., 1, 1]
    return np.array([confusion[..., 1, 0], right, confusion[..., 0, 1]])


def intervals(
    index: entropy.Index, pooled: Counts, *, level: float, resamples: int, seed: int
) -> Floats:
    """`[generic | personalized | change, α, lower | upper]` from `[label, generic, personalized]`.

    NaN where some resample has no index, or there are too few resamples to reach the tails.
    """
    found = np.full((3, len(index.alphas), 2), np.nan)
    rank = math.floor(round((resamples + 1) * level / 2, 9))
    if rank < 1:
        return found
    cells = pooled.ravel()
    # Only cells that occur are drawn, so that rounding can never put anyone in an empty one.
    draws = np.zeros((resamples, 8), dtype=np.int64)
    draws[:, cells > 0] = stable_random(seed).multinomial(
        cells.sum(), cells[cells > 0] / cells.sum(), size=resamples
    )
    joint = draws.reshape(-1, 2, 2, 2)
    generic = entropy.total(index, benefit_counts(joint[..., 0] + joint[..., 1]))
    personalized = entropy.total(index, benefit_counts(joint[:, :, 0] + joint[:, :, 1]))
    for place, values in enumerate((generic, personalized, personalized - generic)):
        values.sort(axis=1)
        found[place] = np.where(np.isnan(values[:, -1:]), np.nan, values[:, [rank - 1, -rank]])
    return found
