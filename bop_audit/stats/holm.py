"""Holm's step-down procedure (Scandinavian Journal of Statistics 6, 1979)."""

import numpy as np

from bop_audit.arrays import Flags, Floats


def rejections(p_values: Floats, level: float) -> Flags:
    """Which nulls fall, with at most `level` chance that any true one does. NaN never falls."""
    tested = np.count_nonzero(~np.isnan(p_values))
    order = np.argsort(p_values)[:tested]
    rejected = np.zeros(len(p_values), dtype=bool)
    # Strictly below, as for a finding, so that a confirmed group is always a certified one.
    rejected[order] = np.logical_and.accumulate(p_values[order] < level / np.arange(tested, 0, -1))
    return rejected
