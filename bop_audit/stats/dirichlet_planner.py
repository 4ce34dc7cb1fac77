"""How many rows a group needs for its Dirichlet bound to pass.

A size has the wanted power if an unlucky sample of that size just passes: one whose mean lies at
the quantile `miss` of the sample mean's distribution, and whose shape is the true one.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy import special

from bop_audit.arrays import Bins, Flags, Floats
from bop_audit.stats import dirichlet
from bop_audit.stats.bounds import Level
from bop_audit.stats.planner import MAX_ROWS


def rows_needed(
    bins: Bins, loss_bound: float, *, required: float, level: Level, miss: float
) -> Floats:
    """The rows that each group needs, if its histogram is its true distribution.

    Args:
        bins: A histogram of each group's gains, whose mean is above `required`.
        loss_bound: No gain can lie above this, or below minus this.
        required: The gain that a group must exceed.
        level: The test's chance of passing a group that gains no more than `required`.
        miss: The accepted chance of not passing, which is 1 minus the power.

    Models that always agree need about 3 × `loss_bound` / 0.01 rows to rule out a loss of 0.01:

    >>> bins = Bins(1, np.array([0]), np.array([50.0]), np.zeros(1), np.zeros(1))
    >>> rows_needed(bins, 1, required=-0.01, level=0.05, miss=0.2).round(-1).tolist()
    [300.0]
    """
    needed, levels = np.empty(bins.groups), np.broadcast_to(level, bins.groups)
    for block, samples in dirichlet.in_blocks(bins, loss_bound):
        needed[block] = rows_for_samples(samples, required / loss_bound, levels[block], miss)
    return needed


def rows_for_samples(
    samples: dirichlet.Samples, required: float | Floats, level: Level, miss: float
) -> Floats:
    """`rows_needed`, in units of the loss bound.

    Args:
        samples: The groups' gains.
        required, level, miss: As for `rows_needed`.

    >>> equal = dirichlet.Samples(np.zeros((1, 1)), np.ones((1, 1)))
    >>> rows_for_samples(equal, -0.01, 0.05, 0.2).round(-1).tolist()
    [300.0]
    """
    shares = samples.rows / samples.rows.sum(axis=1, keepdims=True)
    mean, deviation = replace(samples, rows=shares).moments(pseudo_rows=0)
    groups, mark = np.arange(len(mean)), np.full(len(mean), required)

    def enough(rows: Floats) -> Flags:
        """Whether the unlucky sample passes.

        Args:
            rows: Each group's size.
        """
        shortfall = special.ndtri(miss) * deviation / np.sqrt(rows)
        unlucky = replace(
            samples, gains=samples.gains + shortfall[:, None], rows=shares * rows[:, None]
        )
        return np.asarray(unlucky.score(groups, mark)[0] < special.ndtri(level))

    return smallest_size(enough, len(mean))


def smallest_size(enough: Callable[[Floats], Flags], groups: int) -> Floats:
    """Each group's smallest size that is enough, to a part in 5,000; infinite past `MAX_ROWS`.

    Args:
        enough: Takes a size for each group, and tells which are enough. Larger ones must be too.
        groups: The number of groups.

    >>> smallest_size(lambda rows: rows >= np.array([20, 1e30]), 2).tolist()
    [20.0, inf]
    """
    # Bisection on a logarithmic scale: `high` is enough, and `high / span` is not.
    span = 2.0 * MAX_ROWS
    high = np.full(groups, span)
    while span > 1.0002:
        span **= 0.5
        high = np.where(enough(np.floor(high / span)), high / span, high)
    return np.where(high > MAX_ROWS, np.inf, np.floor(high))
