"""Bounds on a mean gain that hold at every sample size, for gains within the loss bound ±B.

The bound is Gaffke's (2005). One pseudo-observation at −B joins a group's rows: it is the
large loss that the sample may have missed. Each row gets an independent exponential weight G, and

    F(t) = P( Σ G_i (x_i − t) + G_0 (−B − t) ≤ 0 ).

F(r) is the p-value against a gain of at most r, and F's quantiles are the lower bounds. The rows
come as a histogram, in which each bin stands for two points at its mean ± its standard deviation.
Where rows have sampling weights, each term is multiplied by its row's, in units of the
pseudo-observation's weight.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, special

from bop_audit.arrays import Bins, Floats, Indices
from bop_audit.stats import gamma_sums
from bop_audit.stats.bounds import Bounds, Level, on_tested_side
from bop_audit.stats.roots import EDGE, solve

# The working arrays of this many points stay in the processor's cache.
_POINTS_AT_ONCE = 2**16


@dataclass(frozen=True)
class Samples:
    """Some groups' gains, divided by the loss bound, as arrays by group and point.

    A group with fewer points than others is filled up with points that no row has.
    """

    gains: Floats
    rows: Floats  # how many rows each point stands for
    weights: Floats | None = None  # of each of those rows, where the pseudo-observation has 1
    worst: Floats | None = None  # each group's pseudo-observation, unless that is −1

    def _pseudo_gains(self) -> Floats:
        """Each group's pseudo-observation."""
        return np.full(len(self.rows), -1.0) if self.worst is None else self.worst

    def score(self, groups: Indices, t: Floats) -> tuple[Floats, Floats]:
        """Φ⁻¹(F(t)) and, nearly, its slope in t.

        Args:
            groups: The positions of the groups to evaluate.
            t: A gain for each of them, divided by the loss bound.

        If 29 rows gain nothing, F(−0.1) is 0.9^29, or 0.047. The approximation errs upwards:

        >>> level = Samples(np.array([[0.0]]), np.array([[29.0]]))
        >>> special.ndtr(level.score(np.array([0]), np.array([-0.1]))[0]).round(3).tolist()
        [0.048]
        """
        one = np.ones((len(groups), 1))
        rows = np.hstack([one, self.rows[groups]])
        gains = np.hstack([self._pseudo_gains()[groups, None], self.gains[groups]])
        distances = np.where(rows > 0, gains - t[:, None], 0)
        if self.weights is None:
            return gamma_sums.normal_score(distances, rows)
        weights = np.hstack([one, self.weights[groups]])
        return gamma_sums.normal_score(weights * distances, rows, weights)

    def moments(self, pseudo_rows: int) -> tuple[Floats, Floats]:
        """Each group's mean and its standard error.

        Args:
            pseudo_rows: 1 to count the pseudo-observation, or else 0.

        >>> np.array(Samples(np.array([[0.0, 1.0]]), np.array([[50.0, 50.0]])).moments(0)).tolist()
        [[0.5], [0.05]]
        """
        weights = 1.0 if self.weights is None else self.weights
        mass = self.rows * weights
        total = mass.sum(axis=1) + pseudo_rows
        worst = self._pseudo_gains()
        mean = ((mass * self.gains).sum(axis=1) + pseudo_rows * worst) / total
        squares = (mass * weights * (self.gains - mean[:, None]) ** 2).sum(axis=1)
        return mean, np.sqrt(squares + pseudo_rows * (mean - worst) ** 2) / total

    def quantile(self, level: Floats) -> Floats:
        """Each group's lower bound, divided by the loss bound.

        Args:
            level: For each group, the chance that its bound may lie above its true gain.

        >>> Samples(np.array([[0.0]]), np.array([[999.0]])).quantile(np.array([0.05])).round(4)
        array([-0.003])
        """
        mean, error = self.moments(pseudo_rows=1)
        target = special.ndtri(level)
        guess = np.clip(mean + target * error, -0.99, 1 - 1e-15)
        roots, edge = np.arctanh(guess), np.full(len(mean), EDGE)
        solve(self.score, np.arange(len(mean)), roots, target, (-edge, edge), 0 * edge + 1e-6)
        return np.where(roots < 1 - EDGE, -1.0, np.tanh(roots))


def in_blocks(bins: Bins, loss_bound: float, together: int = 1) -> Iterator[tuple[slice, Samples]]:
    """The groups, some at a time, each block with its positions.

    Args:
        bins: A histogram of each group's gains.
        loss_bound: No gain can lie above this, or below minus this.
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
        mean[group - first, place] = bins.mean[part] / loss_bound
        spread[group - first, place] = bins.spread[part] / loss_bound
        rows[group - first, place] = bins.rows[part]
        gains = np.hstack([mean - spread, mean + spread])
        weights = None
        if bins.weight is not None:
            weight[group - first, place] = bins.weight[part]
            weights = np.hstack([weight, weight])
        yield slice(first, last), Samples(gains, np.hstack([rows, rows]) / 2, weights)


def bounds(
    bins: Bins, loss_bound: float, *, required: float, level: Level, upper_level: float
) -> Bounds:
    """One-sided bounds on each group's gain, and its p-value against `required`.

    Args:
        bins: A histogram of each group's gains. Every group has at least one row.
        loss_bound: No gain can lie above this, or below minus this. It is positive.
        required: The gain that a group must exceed.
        level: The chance that a lower bound may lie above the true gain.
        upper_level: The chance that an upper bound may lie below the true gain.

    Where the models agree on 1,000 rows, the bounds are about ±3 × `loss_bound` / 1,000:

    >>> bins = Bins(1, np.array([0]), np.array([1000.0]), np.zeros(1), np.zeros(1))
    >>> found = bounds(bins, 2, required=-0.01, level=0.05, upper_level=0.05)
    >>> np.concatenate([found.lower, found.upper, found.p_value]).round(3).tolist()
    [-0.006, 0.006, 0.007]
    """
    # An upper bound is a lower bound with the two models swapped, so both are found at once.
    lower, p_value, levels = np.empty((3, 2, bins.groups))
    levels[0], levels[1] = level, upper_level
    mark = float(np.clip(required, -2 * loss_bound, 2 * loss_bound)) / loss_bound
    for block, part in in_blocks(bins, loss_bound):
        size = len(part.rows)
        weights = None if part.weights is None else np.tile(part.weights, (2, 1))
        both = Samples(np.vstack([part.gains, -part.gains]), np.tile(part.rows, (2, 1)), weights)
        score, _ = both.score(np.arange(2 * size), np.repeat([mark, -mark], size))
        p_value[:, block] = special.ndtr(score).reshape(2, -1)
        lower[:, block] = both.quantile(levels[:, block].ravel()).reshape(2, -1)
    return Bounds(
        on_tested_side(loss_bound * lower[0], p_value[0] < level, required) + 0.0,
        0.0 - on_tested_side(loss_bound * lower[1], p_value[1] < upper_level, -required),
        p_value[0],
    )


def break_even(bins: Bins, least: float, *, required: float, level: Level) -> float | None:
    """The largest loss bound at which every group passes. None if not even `least` lets them.

    Args:
        bins: A histogram of each group's gains.
        least: The smallest loss bound that these rows allow. It is positive.
        required, level: As for `bounds`.

    If 1,000 rows gain 1 each, one row in 334 could lose about 333:

    >>> bins = Bins(1, np.array([0]), np.array([1000.0]), np.ones(1), np.zeros(1))
    >>> round(break_even(bins, 1, required=0, level=0.05), -1)
    330.0
    """
    blocks = list(in_blocks(bins, least))
    critical = special.ndtri(np.broadcast_to(level, bins.groups))

    def shortfall(log_factor: float) -> float:
        """The largest normal score of any group, less its critical one.

        Args:
            log_factor: The logarithm of the loss bound over `least`.
        """
        shrink, gaps = np.exp(-log_factor), []
        for block, samples in blocks:
            size = len(samples.rows)
            mark = np.full(size, np.clip(required / least * shrink, -2, 2))
            score, _ = replace(samples, gains=samples.gains * shrink).score(np.arange(size), mark)
            gaps.append((score - critical[block]).max())
        return float(max(gaps))

    if shortfall(0) >= 0:
        return None
    # The pseudo-observation alone cancels every group's whole margin at this bound.
    margin = max(1 - required / least, 1) * (bins.rows.sum() + 1) * 100
    root = optimize.brentq(shortfall, 0, np.log(margin), xtol=1e-7)
    return float(least * np.exp(max(root - 1e-6, 0)))  # on the side that passes
