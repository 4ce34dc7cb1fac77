"""Bounds on a mean gain that hold at every sample size, for gains that lie within ±reach.

The bound is Gaffke's (2005). One imagined row at −reach joins a group's rows: it is the large loss
that the sample may have missed. Each row gets an independent exponential weight G, and

    F(t) = P( Σ G_i (x_i − t) + G_0 (−reach − t) ≤ 0 ).

F(r) is the p-value against a gain of at most r, and F's quantiles are the lower bounds. The rows
come as a histogram, in which each bin stands for two points at its mean ± its standard deviation.
Where rows have sampling weights, each term is multiplied by its row's, and the imagined row gets
the group's largest.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from bop_audit.arrays import Bins, Floats, Indices
from bop_audit.stats import gamma_sums
from bop_audit.stats.bounds import Bounds, on_tested_side
from bop_audit.stats.roots import EDGE, solve

# The working arrays of this many points stay in the processor's cache.
_POINTS_AT_ONCE = 2**16


@dataclass(frozen=True)
class Samples:
    """Some groups' gains, divided by the reach, as arrays by group and point.

    A group with fewer points than others is filled up with points that no row has.
    """

    gains: Floats
    rows: Floats  # how many rows each point stands for
    weights: Floats | None = None  # of each of those rows, where the heaviest row has 1

    def score(self, groups: Indices, t: Floats) -> tuple[Floats, Floats]:
        """Φ⁻¹(F(t)) and, nearly, its slope in t.

        Args:
            groups: The positions of the groups to evaluate.
            t: A gain for each of them, divided by the reach.

        If 29 rows gain nothing, F(−0.1) is 0.9^29, or 0.047. The approximation errs upwards:

        >>> level = Samples(np.array([[0.0]]), np.array([[29.0]]))
        >>> special.ndtr(level.score(np.array([0]), np.array([-0.1]))[0]).round(3).tolist()
        [0.048]
        """
        imagined = np.ones((len(groups), 1))
        rows = np.hstack([imagined, self.rows[groups]])
        gains = np.hstack([-imagined, self.gains[groups]])
        distances = np.where(rows > 0, gains - t[:, None], 0)
        if self.weights is None:
            return gamma_sums.normal_score(distances, rows)
        weights = np.hstack([imagined, self.weights[groups]])
        return gamma_sums.normal_score(weights * distances, rows, weights)

    def moments(self, imagined: int) -> tuple[Floats, Floats]:
        """Each group's mean and its standard error.

        Args:
            imagined: 1 to count the imagined row, or else 0.

        >>> np.array(Samples(np.array([[0.0, 1.0]]), np.array([[50.0, 50.0]])).moments(0)).tolist()
        [[0.5], [0.05]]
        """
        weights = 1.0 if self.weights is None else self.weights
        mass = self.rows * weights
        total = mass.sum(axis=1) + imagined
        mean = ((mass * self.gains).sum(axis=1) - imagined) / total
        squares = (mass * weights * (self.gains - mean[:, None]) ** 2).sum(axis=1)
        return mean, np.sqrt(squares + imagined * (1 + mean) ** 2) / total

    def quantile(self, level: Floats) -> Floats:
        """Each group's lower bound, divided by the reach.

        Args:
            level: For each group, the chance that its bound may lie above its true gain.

        >>> Samples(np.array([[0.0]]), np.array([[999.0]])).quantile(np.array([0.05])).round(4)
        array([-0.003])
        """
        mean, error = self.moments(imagined=1)
        target = special.ndtri(level)
        guess = np.clip(mean + target * error, -0.99, 1 - 1e-15)
        roots, edge = np.arctanh(guess), np.full(len(mean), EDGE)
        solve(self.score, np.arange(len(mean)), roots, target, (-edge, edge), 0 * edge + 1e-6)
        return np.where(roots < 1 - EDGE, -1.0, np.tanh(roots))


def in_blocks(bins: Bins, reach: float, together: int = 1) -> Iterator[tuple[slice, Samples]]:
    """The groups, some at a time, each block with its positions.

    Args:
        bins: A histogram of each group's gains.
        reach: No gain can lie above this, or below minus this.
        together: The size of each block is a multiple of this.

    >>> bins = Bins(1, np.array([0]), np.array([10.0]), np.array([1.0]), np.array([0.5]))
    >>> [(block.gains.tolist(), block.rows.tolist()) for _, block in in_blocks(bins, 2)]
    [([[0.25, 0.75]], [[5.0, 5.0]])]
    """
    starts = np.searchsorted(bins.group, np.arange(bins.groups + 1))
    widest = 2 * int(np.diff(starts).max(initial=1))
    step = together * max(_POINTS_AT_ONCE // (together * widest), 1)
    for first in range(0, bins.groups, step):
        last = min(first + step, bins.groups)
        part = slice(starts[first], starts[last])
        group = bins.group[part]
        place = np.arange(part.start, part.stop) - starts[group]
        mean, spread, rows, weight = np.zeros((4, last - first, int(place.max(initial=0)) + 1))
        mean[group - first, place] = bins.mean[part] / reach
        spread[group - first, place] = bins.spread[part] / reach
        rows[group - first, place] = bins.rows[part]
        gains = np.hstack([mean - spread, mean + spread])
        weights = None
        if bins.weight is not None:
            weight[group - first, place] = bins.weight[part]
            weights = np.hstack([weight, weight])
        yield slice(first, last), Samples(gains, np.hstack([rows, rows]) / 2, weights)


def bounds(
    bins: Bins, reach: float, *, required: float, level: float, upper_level: float
) -> Bounds:
    """One-sided bounds on each group's gain, and its p-value against `required`.

    Args:
        bins: A histogram of each group's gains. Every group has at least one row.
        reach: No gain can lie above this, or below minus this. It is positive.
        required: The gain that a group must exceed.
        level: The chance that a lower bound may lie above the true gain.
        upper_level: The chance that an upper bound may lie below the true gain.

    Where the models agree on 1,000 rows, the bounds are about ±3 × reach / 1,000:

    >>> bins = Bins(1, np.array([0]), np.array([1000.0]), np.zeros(1), np.zeros(1))
    >>> found = bounds(bins, 2, required=-0.01, level=0.05, upper_level=0.05)
    >>> np.concatenate([found.lower, found.upper, found.p_value]).round(3).tolist()
    [-0.006, 0.006, 0.007]
    """
    # An upper bound is a lower bound with the two models swapped, so both are found at once.
    lower, p_value = np.empty((2, 2, bins.groups))
    mark = float(np.clip(required, -2 * reach, 2 * reach)) / reach
    for block, part in in_blocks(bins, reach):
        size = len(part.rows)
        weights = None if part.weights is None else np.tile(part.weights, (2, 1))
        both = Samples(np.vstack([part.gains, -part.gains]), np.tile(part.rows, (2, 1)), weights)
        score, _ = both.score(np.arange(2 * size), np.repeat([mark, -mark], size))
        p_value[:, block] = special.ndtr(score).reshape(2, -1)
        lower[:, block] = both.quantile(np.repeat([level, upper_level], size)).reshape(2, -1)
    return Bounds(
        on_tested_side(reach * lower[0], p_value[0] < level, required) + 0.0,
        0.0 - on_tested_side(reach * lower[1], p_value[1] < upper_level, -required),
        p_value[0],
    )
