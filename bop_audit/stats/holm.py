"""Holm's step-down procedure (Scandinavian Journal of Statistics 6, 1979)."""

import numpy as np

from bop_audit.arrays import Flags, Floats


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
