"""Probabilities against outcomes: observed and expected positives, and two curves."""

import numpy as np
from scipy import special

from bop_audit.arrays import Floats, ratio, sum_by

PARTS = 10


def exact_interval(positives: Floats, rows: Floats, level: float) -> tuple[Floats, Floats]:
    """Clopper and Pearson's two-sided interval for the mean number of positives.

    Args:
        positives: The positives that were seen in each group.
        rows: Each group's rows.
        level: The chance that the interval may miss.

    >>> np.round(exact_interval(np.array([3.0]), np.array([100.0]), 0.05), 2).tolist()
    [[0.62], [8.52]]
    """
    negatives = rows - positives
    lower = special.betaincinv(np.maximum(positives, 1), negatives + 1, level / 2)
    upper = special.betaincinv(positives + 1, np.maximum(negatives, 1), 1 - level / 2)
    return rows * np.where(positives > 0, lower, 0), rows * np.where(negatives > 0, upper, 1)


def reliability(
    rows: Floats, mass: Floats, positives: Floats, expected: Floats
) -> tuple[Floats, Floats, Floats]:
    """Pool steps of probability into parts of about equal size: their rows, mean and outcome.

    Args:
        rows: The people in each step, from the lowest probabilities to the highest.
        mass: The sum of their weights; without weights, the same as `rows`.
        positives: The positives' part of that.
        expected: The weighted sum of their probabilities.

    >>> rows = np.array([10.0, 0, 10])
    >>> found = reliability(rows, rows, np.array([1.0, 0, 9]), np.array([2.0, 0, 8]))
    >>> np.array(found).tolist()
    [[10.0, 10.0], [0.2, 0.8], [0.1, 0.9]]
    """
    part = (PARTS * (np.cumsum(rows) - rows / 2) / rows.sum()).round(9).astype(int)
    size = sum_by(part, rows)
    used = size > 0
    sums = np.array([sum_by(part, expected), sum_by(part, positives)])
    predicted, observed = ratio(sums, sum_by(part, mass))[:, used]
    return size[used], predicted, observed


def net_benefit(true_positives: Floats, false_positives: Floats, thresholds: Floats) -> Floats:
    """The net benefit of acting at each threshold (Vickers and Elkin, 2006).

    Args:
        true_positives: The share of all people who are positive, and reach each threshold.
        false_positives: The share who are negative, and reach it.
        thresholds: The thresholds, above 0 and below 1.

    >>> net_benefit(np.array([0.1]), np.array([0.2]), np.array([0.2])).tolist()
    [0.05]
    """
    return true_positives - false_positives * (thresholds / (1 - thresholds))
