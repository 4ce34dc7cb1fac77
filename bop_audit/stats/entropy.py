"""Generalized entropy (GE) of people's benefits, and its parts within and between groups.

Shorrocks, Econometrica 48 (1980), as applied to classifiers by Jin, Gim, Lee and Suh
(arXiv 2202.11966). A person's benefit is c − a, c or c + a, so a population is three counts, on
the first axis of `counts`: wrongly denied the favourable outcome, right, and wrongly granted it.
Results have the orders α on their first axis. An infinite or undefined value is NaN.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
from scipy import special

from bop_audit.arrays import Counts, Floats, ratio

MIN_EXPECTED_ERRORS = 5
# Populations at a time, which bounds the memory for any number of groups or resamples.
_BLOCK = 4096


@dataclass(frozen=True)
class Index:
    """The orders of the index, and the benefit a·(prediction − label) + c."""

    alphas: Floats
    a: float
    c: float

    def mean_benefit(self, rows: Counts | Floats, net: Counts | Floats) -> Floats:
        """`net` is the wrongly granted less the wrongly denied. No term is negative."""
        return (self.c - self.a) + self.a * ratio(rows + net, rows)


@dataclass(frozen=True)
class Decomposition:
    mean: float
    total: Floats
    within: Floats
    between: Floats
    group_means: Floats
    group_weights: Floats
    group_totals: Floats


def divergence(alphas: Floats, x: Floats, excess: Floats) -> Floats:
    """f_α(x) less its tangent at 1, given x and, with its own digits, x − 1.

    The tangent averages to 0 over a population, and without it no term is negative, so nothing
    cancels where inequality is tiny.
    """
    alpha = alphas.reshape(-1, *[1] * x.ndim)
    near, zero = np.abs(excess) < 1e-3, x == 0
    log = np.log1p(np.maximum(excess, -0.99))
    np.log(x, out=log, where=(x < 0.02) & ~zero)
    # One form is smooth through α = 0, the other through α = 1.
    low = alpha < 0.5
    rate = np.where(low, np.maximum(alpha, 1e-100), alpha - 1 + 1e-100)
    values: Floats = np.expm1(rate * log)
    values /= rate
    np.multiply(values, x, out=values, where=~low)
    values -= excess
    values /= np.where(low, alpha - 1, alpha)
    if near.any():
        small, series = excess[near], np.ones(1)
        for order in (6, 5, 4, 3):
            series = 1 + series * small * ((alphas[:, None] - order + 1) / order)
        values[:, near] = series * small**2 / 2
    if zero.any():
        values[:, zero] = 1 / np.where(alphas < 1e-300, np.nan, alphas)[:, None]
    return values


def total(index: Index, counts: Counts) -> Floats:
    """The index of each population in `counts[3, populations]`."""
    values = np.empty((len(index.alphas), counts.shape[1]))
    benefits = np.array([[index.c - index.a], [index.c], [index.c + index.a]])
    for start in range(0, counts.shape[1], _BLOCK):
        block = counts[:, start : start + _BLOCK]
        low, middle, high = block
        rows = low + middle + high
        shares = ratio(block, rows)
        scale = ratio(np.ones(len(rows)), index.mean_benefit(rows, high - low))
        offsets = ratio(np.array([-middle - 2 * high, low - high, 2 * low + middle]), rows)
        # A benefit that nobody has counts for nothing, even where its term is infinite.
        x = np.where(block > 0, benefits * scale, 1)
        terms = divergence(index.alphas, x, np.where(block > 0, index.a * offsets * scale, 0))
        values[:, start : start + _BLOCK] = (terms * shares).sum(axis=1)
    return values


def between_terms(
    index: Index, rows: Floats, net: Floats, all_rows: float, all_net: Floats
) -> Floats:
    """Each group's term in `between`. Groups have rows; `net` may have a further, last axis."""
    mean = index.mean_benefit(np.asarray(all_rows), all_net)
    scale = ratio(np.ones_like(mean), mean)
    excess = index.a * (net / rows - all_net / all_rows) * scale
    x = index.mean_benefit(rows, net) * scale
    return divergence(index.alphas, x, excess) * (rows / all_rows)


def between(index: Index, rows: Floats, net: Floats, sizes: Sequence[int]) -> Floats:
    """The index had everyone their group's mean benefit, for several groupings of one population.

    The groupings lie end to end in `rows` and `net`, and `sizes` gives each one's length.
    """
    all_rows, all_net = rows[: sizes[0]].sum(), np.asarray(net[: sizes[0]].sum())
    terms = np.zeros((len(index.alphas), len(rows)))
    occupied = np.flatnonzero(rows)
    for start in range(0, len(occupied), _BLOCK):
        at = occupied[start : start + _BLOCK]
        terms[:, at] = between_terms(index, rows[at], net[at], all_rows, all_net)
    return np.add.reduceat(terms, [0, *accumulate(sizes[:-1])], axis=1)


def decompose(index: Index, counts: Counts) -> Decomposition:
    """`counts[3, groups]`, with somebody in them. Each part comes from its own formula."""
    rows, net = counts.sum(axis=0), counts[2] - counts[0]
    means = index.mean_benefit(rows, net)
    mean = index.mean_benefit(rows.sum(), net.sum())
    totals = total(index, np.column_stack([counts.sum(axis=1), counts]))
    relative = ratio(means, mean)
    weights = np.where(np.isnan(relative), np.nan, relative ** index.alphas[:, None])
    weights *= rows / rows.sum()
    # For α > 0, a group whose mean benefit is 0 has no index, but no weight either.
    idle = (rows == 0) | (weights == 0)
    return Decomposition(
        mean=float(mean),
        total=totals[:, 0],
        within=np.where(idle, 0, weights * totals[:, 1:]).sum(axis=1),
        between=between(index, rows.astype(float), net.astype(float), [len(rows)])[:, 0],
        group_means=means,
        group_weights=weights,
        group_totals=totals[:, 1:],
    )


def between_against_chance(index: Index, counts: Counts) -> tuple[float, float]:
    """The mean of `between` under shuffled groups, and a p-value against that.

    At α = 2 the index is half the squared coefficient of variation, so this is an analysis of
    variance. Its chi-squared tail is badly wrong where a group expects few errors.
    """
    sizes = counts.sum(axis=0)
    rows, net = sizes[sizes > 0], (counts[2] - counts[0])[sizes > 0]
    low, middle, high = map(int, counts.sum(axis=1))
    people, freedom = low + middle + high, len(rows) - 1
    variance = (middle * (low + high) + 4 * low * high) / people**2
    mean = float(index.mean_benefit(rows.sum(), net.sum()))
    if mean == 0:
        return np.nan, np.nan
    expected = freedom / max(people - 1, 1) * variance * (index.a / mean) ** 2 / 2
    too_few = int(rows.min()) * (low + high) < MIN_EXPECTED_ERRORS * people
    if freedom == 0 or variance == 0 or too_few:
        return expected, np.nan
    explained = (rows * (net / rows - net.sum() / people) ** 2).sum() / people
    return expected, float(special.chdtrc(freedom, (people - 1) * explained / variance))
