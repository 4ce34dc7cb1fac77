"""Standard errors for weighted and clustered samples, by linearisation, as in R's `survey`."""

import numpy as np

from bop_audit.arrays import Counts, Floats, distinct, ratio, sum_by


def effective_rows(weight: Floats, weight_squares: Floats) -> Floats:
    """Kish's effective size: how many equal rows would give a mean as precise.

    Args:
        weight: Each group's sum of weights.
        weight_squares: Its sum of squared weights. Where that is 0, so is the result.

    >>> effective_rows(np.array([1.0 + 3.0]), np.array([1.0 + 9.0])).tolist()
    [1.6]
    """
    return np.nan_to_num(ratio(weight**2, weight_squares))


def clustered_error(
    groups: int, group: Counts, cluster: Counts, residual: Floats, strata: Counts
) -> tuple[Floats, Counts]:
    """The standard error of each group's mean, and its degrees of freedom.

    Args:
        groups: The number of groups.
        group: The group of each cell. Every cell holds some rows, and cells may repeat.
        cluster: The cluster of each cell.
        residual: The cell's Σ w (x − the group's mean), divided by the whole group's Σ w.
        strata: The stratum of every cluster in the sample. Each stratum has at least two.

    One group has rows in two of the three clusters:

    >>> cells = np.array([0, 0]), np.array([0, 1]), np.array([0.1, -0.1])
    >>> error, freedom = clustered_error(1, *cells, np.zeros(3, dtype=int))
    >>> error.round(4).tolist(), freedom.tolist()
    ([0.1732], [1])
    """
    cell, at = distinct([group, cluster])
    group, stratum, residual = group[at], strata[cluster[at]], sum_by(cell, residual, len(at))
    part, at = distinct([group, stratum])
    size, present = np.bincount(strata)[stratum[at]], np.bincount(part, minlength=len(at))
    mean = sum_by(part, residual, len(at)) / size
    # A cluster without any of the group's rows has a residual of 0.
    squares = sum_by(part, (residual - mean[part]) ** 2, len(at)) + (size - present) * mean**2
    variance = sum_by(group[at], size / (size - 1) * squares, groups)
    return np.sqrt(variance), sum_by(group[at], present - 1, groups).astype(np.int64)
