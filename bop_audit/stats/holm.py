"""Holm's step-down procedure (Scandinavian Journal of Statistics 6, 1979)."""

import numpy as np

from bop_audit.arrays import Amounts, Flags, Floats, ratio


def rejections(p_values: Floats, level: float) -> Flags:
    """Which hypotheses are rejected, when all are tested together.

    Args:
        p_values: One for each hypothesis. NaN marks one that was not tested: it is not counted, and
            never rejected.
        level: The greatest allowed chance that any true hypothesis is rejected.

    The smallest of three p-values must be under 0.05 / 3, and the next under 0.05 / 2:

    >>> rejections(np.array([0.04, 0.01, np.nan, 0.03]), 0.05).tolist()
    [False, True, False, False]
    """
    tested = np.count_nonzero(~np.isnan(p_values))
    order = np.argsort(p_values)[:tested]
    rejected = np.zeros(len(p_values), dtype=bool)
    # The comparison is strict, as it is for a finding, so a confirmed group is always certified.
    rejected[order] = np.logical_and.accumulate(p_values[order] < level / np.arange(tested, 0, -1))
    return rejected


def weighted_rejections(p_values: Floats, weights: Amounts, level: float) -> Flags:
    """The same, with the level shared out by weight among the hypotheses that are still open.

    Args:
        p_values: One for each hypothesis. One with NaN keeps its share, and is never rejected.
        weights: Each one's weight, which must not depend on the outcomes. It may be 0.
        level: The greatest allowed chance that any true hypothesis is rejected.

    The heavy hypothesis has nine tenths of the level, and then passes all of it on:

    >>> weighted_rejections(np.array([0.04, 0.03]), np.array([9, 1]), 0.05).tolist()
    [True, True]
    """
    order = np.argsort(ratio(p_values, weights))
    still_open = np.cumsum(weights[order][::-1], dtype=float)[::-1]
    rejected = np.zeros(len(p_values), dtype=bool)
    passes = p_values[order] < level * ratio(weights[order], still_open)
    rejected[order] = np.logical_and.accumulate(passes)
    return rejected
