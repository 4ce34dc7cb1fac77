"""Bounds on a mean gain that allow for a kind of cluster that the sample has missed.

This is the Dirichlet bound with clusters in the place of rows. Let cluster c hold the share h of a
group's weight, with mean gain x, and let θ be the group's gain. Its jackknife residual is
z = h (x − θ)/(1 − h), less the mean of all z. With independent exponential G,

    F(t) = P( Σ G_c (z_c + h_c (θ − t)) + G_0 (−2 max|z| + max h · (θ − t)) ≤ 0 ).

Clusters can also all agree by chance. With m = 1/Σh² effective clusters, harm in one cluster of
ten goes unseen with a chance of 0.9^m, so no p-value lies below that.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from bop_audit.arrays import Amounts, Bins, Counts, Floats, Indices, distinct, ratio, sum_by
from bop_audit.stats import dirichlet, dirichlet_planner
from bop_audit.stats.bounds import Bounds, Level, on_tested_side

UNHARMED_SHARE = 0.9


@dataclass(frozen=True)
class Clusters:
    """Each group's clusters, in the form that the Dirichlet bound takes."""

    bins: Bins  # one for each cluster, at z/h in units of `scale`, with the weight h/max h
    worst: Floats  # each group's pseudo-cluster, in the same unit
    scale: Floats
    effective: Floats  # each group's m

    @staticmethod
    def of_cells(
        groups: int, group: Counts, cluster: Counts, residual: Floats, mass: Amounts
    ) -> "Clusters":
        """Add up the cells of each group and cluster.

        Args:
            groups: The number of groups.
            group, cluster: Those of each cell. Cells may repeat.
            residual: The cell's Σ w (x − θ), divided by the whole group's Σ w.
            mass: The cell's Σ w, which is positive.

        >>> cells = np.zeros(2, dtype=int), np.arange(2), np.array([0.1, -0.1]), np.array([3, 1])
        >>> Clusters.of_cells(1, *cells).effective.tolist()
        [1.6]
        """
        cell, at = distinct([group, cluster])
        group, residual, mass = group[at], sum_by(cell, residual), sum_by(cell, mass)
        share = mass / sum_by(group, mass, groups)[group]
        z = residual / np.maximum(1 - share, 1e-9)
        z -= ratio(sum_by(group, z, groups), np.bincount(group, minlength=groups))[group]
        largest_share, largest_z, farthest = np.zeros((3, groups))
        np.maximum.at(largest_share, group, share)
        np.maximum.at(largest_z, group, np.abs(z))
        np.maximum.at(farthest, group, np.abs(z) / share)
        loss = 2 * np.nan_to_num(ratio(largest_z, largest_share))
        scale = np.where(loss > 0, np.maximum(loss, farthest), 1)
        gains, weights = z / share / scale[group], share / largest_share[group]
        bins = Bins(groups, group, np.ones(len(at)), gains, np.zeros(len(at)), weights)
        effective = np.nan_to_num(ratio(np.ones(groups), sum_by(group, share**2, groups)))
        return Clusters(bins, -loss / scale, scale, effective)

    def of(self, at: Indices) -> "Clusters":
        """These groups alone.

        Args:
            at: Their positions, which must rise.

        >>> cells = np.array([0, 1, 1]), np.arange(3), np.zeros(3), np.ones(3)
        >>> Clusters.of_cells(2, *cells).of(np.array([1])).effective.tolist()
        [2.0]
        """
        return Clusters(self.bins.of(at), self.worst[at], self.scale[at], self.effective[at])


def _in_blocks(clusters: Clusters) -> Iterator[tuple[slice, dirichlet.Samples]]:
    """The groups, some at a time, each block with its positions.

    Args:
        clusters: The groups.
    """
    for block, samples in dirichlet.in_blocks(clusters.bins, 1):
        yield block, replace(samples, worst=clusters.worst[block])


def clusters_needed(level: Level) -> Floats:
    """The effective clusters without which there is no bound at this level.

    Args:
        level: The chance that the bound may be wrong.

    >>> float(np.ceil(clusters_needed(0.05)))
    29.0
    """
    return np.asarray(np.log(level) / np.log(UNHARMED_SHARE))


def covered_share(effective: float, level: float) -> float:
    """The smallest share of harmed clusters that a sample is likely to have met.

    Args:
        effective: The effective number of clusters.
        level: The allowed chance of having missed them all.

    >>> round(covered_share(59, 0.05), 2)
    0.05
    """
    return float(1 - level ** (1 / effective))


def bounds(
    clusters: Clusters,
    gains: tuple[Floats, Floats],
    *,
    required: float,
    level: Level,
    upper_level: float,
) -> Bounds:
    """One-sided bounds on each group's gain, which are NaN where it has too few clusters.

    Args:
        clusters: The groups, each with some rows.
        gains: The least and the most that each observed gain can be, allowing for rounding.
        required: The gain that a group must exceed.
        level: The chance that a lower bound may lie above the true gain.
        upper_level: The chance that an upper bound may lie below the true gain.

    Half of 40 equal clusters gain 0, and half gain 2:

    >>> cells = np.zeros(40, dtype=int), np.arange(40), np.repeat([-1, 1], 20) / 40, np.ones(40)
    >>> group, gain = Clusters.of_cells(1, *cells), np.ones(1)
    >>> found = bounds(group, (gain, gain), required=0, level=0.05, upper_level=0.01)
    >>> np.concatenate([found.lower, found.upper, found.p_value]).round(2).tolist()
    [0.68, nan, 0.01]
    """
    lower, p_value = _lower(clusters, gains[0], required, level)
    mirrored = replace(clusters, bins=clusters.bins.negated())
    upper, _ = _lower(mirrored, -gains[1], -required, upper_level)
    return Bounds(lower, 0.0 - upper, p_value)


def _lower(
    clusters: Clusters, gain: Floats, required: float, level: Level
) -> tuple[Floats, Floats]:
    """Each group's lower bound and p-value.

    Args:
        clusters, required, level: As for `bounds`.
        gain: Each group's observed gain.
    """
    distance, p_value = np.empty((2, len(gain)))
    levels, mark = np.broadcast_to(level, len(gain)), _mark(clusters, gain, required)
    for block, samples in _in_blocks(clusters):
        p_value[block] = special.ndtr(samples.score(np.arange(len(samples.rows)), mark[block])[0])
        distance[block] = samples.quantile(levels[block])
    unseen = UNHARMED_SHARE**clusters.effective
    p_value = np.maximum(p_value, unseen)
    # Centring can move the bound of very unequal clusters past the gain itself.
    lower = gain + clusters.scale * np.minimum(distance, 0)
    lower = on_tested_side(lower, (p_value < level) & (gain > required), required)
    return np.where(unseen < level, lower, np.nan), p_value


def _mark(clusters: Clusters, gain: Floats, required: float) -> Floats:
    """The required gain as a distance from the observed one, in the clusters' unit.

    Args:
        clusters, required: As for `bounds`.
        gain: Each group's observed gain.
    """
    with np.errstate(over="ignore"):
        return np.clip((required - gain) / clusters.scale, -2, 2)


def growth_needed(
    clusters: Clusters, gain: Floats, *, required: float, level: Level, miss: float
) -> Floats:
    """The factor by which each group's clusters must grow in number, if more are like these.

    Args:
        clusters, required, level: As for `bounds`.
        gain: Each group's observed gain.
        miss: The accepted chance of not passing, which is 1 minus the power.

    Ten clusters that agree must become 29:

    >>> cells = np.zeros(10, dtype=int), np.arange(10), np.zeros(10), np.ones(10)
    >>> growth_needed(Clusters.of_cells(1, *cells), np.ones(1), required=0, level=0.05, miss=0.2)
    array([2.84331588])
    """
    growth, levels = np.empty(len(gain)), np.broadcast_to(level, len(gain))
    mark = _mark(clusters, gain, required)
    for block, samples in _in_blocks(clusters):
        needed = dirichlet_planner.rows_for_samples(samples, mark[block], levels[block], miss)
        growth[block] = needed / samples.rows.sum(axis=1)
    return np.maximum(growth, clusters_needed(level) / clusters.effective)
