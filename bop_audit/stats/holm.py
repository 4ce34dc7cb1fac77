"""Holm's weighted step-down procedure (Scandinavian Journal of Statistics 6, 1979)."""

import numpy as np

from bop_audit.arrays import Amounts, Flags, Floats, ratio


def rejections(p_values: Floats, weights: Amounts, level: float, untested: float = 0) -> Flags:
    """Which hypotheses are rejected. The level is shared out by weight among those still open.

    Args:
        p_values: One for each hypothesis. One with NaN keeps its share, and is never rejected.
        weights: Each one's weight, which must not depend on the outcomes. It may be 0.
        level: The greatest allowed chance that any true hypothesis is rejected.
        untested: The weight of further hypotheses, which stay open to the end.

    The heavy hypothesis has nine tenths of the level, and then passes all of it on:

    >>> rejections(np.array([0.04, 0.03]), np.array([9, 1]), 0.05).tolist()
    [True, True]
    """
    order = np.argsort(ratio(p_values, weights))
    still_open = np.cumsum(weights[order][::-1], dtype=float)[::-1] + untested
    rejected = np.zeros(len(p_values), dtype=bool)
    # The comparison is strict, as it is for a finding, so a confirmed group is always certified.
    passes = p_values[order] < level * ratio(weights[order], still_open)
    rejected[order] = np.logical_and.accumulate(passes)
    return rejected
