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

from bop_audit.arrays import Amounts, Counts, Floats, ratio

MIN_EXPECTED_ERRORS = 5
# Working in blocks bounds the memory for any number of groups or resamples.
_POPULATIONS_AT_ONCE = 4096


@dataclass(frozen=True)
class Index:
    """The orders of the index, and the benefit a·(prediction − label) + c."""

    alphas: Floats
    a: float
    c: float

    def mean_benefit(self, rows: Counts | Floats, net: Counts | Floats) -> Floats:
        """The mean benefit of each population, or NaN for an empty one.

        It is written as a sum of terms that are never negative, so no digits cancel.

        Args:
            rows: Each population's size.
            net: The number wrongly granted the favourable outcome, less the number wrongly denied
                it.

        >>> index = Index(np.array([2.0]), a=1, c=1)
        >>> index.mean_benefit(np.array([100]), np.array([10])).round(4).tolist()
        [1.1]
        """
        return (self.c - self.a) + self.a * ratio(np.maximum(rows + net, 0), rows)


@dataclass(frozen=True)
class Decomposition:
    """The index of a population, split so that `total` = `within` + `between` at each order.

    `within` is the sum of the groups' own indices, `group_totals`, times `group_weights`.
    """

    mean: float
    total: Floats
    within: Floats
    between: Floats
    group_means: Floats
    group_weights: Floats
    group_totals: Floats


def divergence(alphas: Floats, x: Floats, excess: Floats) -> Floats:
    """One person's term in the index: f_α(x), less the tangent of f_α at x = 1.

    f_α(x) is (x^α − 1) / (α·(α − 1)), or its limit at α = 0 and 1. The tangent averages to 0 over a
    population, so taking it away changes no index. It leaves no term negative, so nothing cancels
    where inequality is tiny.

    Args:
        alphas: The orders α, which become the result's first axis.
        x: Benefits, each divided by its population's mean benefit.
        excess: x − 1. The caller works it out from counts, because subtracting 1 from an x close to
            1 would lose digits.

    At α = 2 the term is (x − 1)² / 2:

    >>> x = np.array([0.5, 1.0, 2.0])
    >>> divergence(np.array([2.0]), x, x - 1).round(4).tolist()
    [[0.125, 0.0, 0.5]]
    """
    alpha = alphas.reshape(-1, *[1] * x.ndim)
    near_one, is_zero = np.abs(excess) < 1e-3, x == 0
    log_x = np.log1p(np.maximum(excess, -0.99))
    np.log(x, out=log_x, where=(x < 0.02) & ~is_zero)
    # Orders under 0.5 use a form that is smooth through α = 0, and the rest one that is smooth
    # through α = 1.
    low_order = alpha < 0.5
    exponent = np.where(low_order, np.maximum(alpha, 1e-100), alpha - 1 + 1e-100)
    values: Floats = np.expm1(exponent * log_x)
    values /= exponent
    np.multiply(values, x, out=values, where=~low_order)
    values -= excess
    values /= np.where(low_order, alpha - 1, alpha)
    if near_one.any():  # close to x = 1 both forms lose digits, so a Taylor series takes over
        small_excess, series = excess[near_one], np.ones(1)
        for degree in (6, 5, 4, 3):
            series = 1 + series * small_excess * ((alphas[:, None] - degree + 1) / degree)
        values[:, near_one] = series * small_excess**2 / 2
    if is_zero.any():
        values[:, is_zero] = 1 / np.where(alphas < 1e-300, np.nan, alphas)[:, None]
    return values


def total(index: Index, counts: Amounts) -> Floats:
    """The index of each population, as `[α, population]`.

    Args:
        index: The orders of the index and the scale of benefits.
        counts: `[wrongly denied | right | wrongly granted, population]`.

    The first population has 20 errors among 100 people, and the second has none:

    >>> index = Index(np.array([2.0]), a=1, c=1)
    >>> total(index, np.array([[10, 0], [80, 100], [10, 0]])).round(4).tolist()
    [[0.1, 0.0]]
    """
    values = np.empty((len(index.alphas), counts.shape[1]))
    benefits = np.array([[index.c - index.a], [index.c], [index.c + index.a]])
    for start in range(0, counts.shape[1], _POPULATIONS_AT_ONCE):
        block = counts[:, start : start + _POPULATIONS_AT_ONCE]
        denied, right, granted = block
        rows = denied + right + granted
        shares = ratio(block, rows)
        inverse_mean = ratio(np.ones(len(rows)), index.mean_benefit(rows, granted - denied))
        # How far each of the three benefits lies from the mean, in units of a.
        offsets = np.array([-right - 2 * granted, denied - granted, 2 * denied + right])
        offsets = ratio(offsets, rows)
        # A benefit that nobody has counts for nothing, even where its term is infinite.
        relative = np.where(block > 0, benefits * inverse_mean, 1)
        excess = np.where(block > 0, index.a * offsets * inverse_mean, 0)
        terms = divergence(index.alphas, relative, excess)
        values[:, start : start + _POPULATIONS_AT_ONCE] = (terms * shares).sum(axis=1)
    return values


def between_terms(
    index: Index, rows: Floats, net: Floats, all_rows: float, all_net: Floats
) -> Floats:
    """Each group's term in `between`, as `[α, group]`.

    Args:
        index: The orders of the index and the scale of benefits.
        rows: Each group's size, which must not be 0.
        net: Each group's number wrongly granted less its number wrongly denied. To evaluate several
            rules at once, give it a last axis for them, and give `rows` one of length 1.
        all_rows: The size of the whole population.
        all_net: The whole population's `net`, for each rule if there are several.

    >>> index = Index(np.array([2.0]), a=1, c=1)
    >>> rows, net = np.array([50.0, 50.0]), np.array([10.0, -10.0])
    >>> between_terms(index, rows, net, 100, np.array(0.0)).round(4).tolist()
    [[0.01, 0.01]]
    """
    mean = index.mean_benefit(np.asarray(all_rows), all_net)
    inverse_mean = ratio(np.ones_like(mean), mean)
    excess = index.a * (net / rows - all_net / all_rows) * inverse_mean
    relative = index.mean_benefit(rows, net) * inverse_mean
    return divergence(index.alphas, relative, excess) * (rows / all_rows)


def between(index: Index, rows: Floats, net: Floats, sizes: Sequence[int]) -> Floats:
    """The index if everyone had their group's mean benefit, as `[α, grouping]`.

    It takes several groupings of one population at once, such as by sex and by age.

    Args:
        index: The orders of the index and the scale of benefits.
        rows: Each group's size, with the groupings laid end to end.
        net: Each group's number wrongly granted less its number wrongly denied, in that order too.
        sizes: The number of groups in each grouping.

    The errors of 100 people differ between two sexes, but not between three ages:

    >>> index = Index(np.array([2.0]), a=1, c=1)
    >>> rows, net = np.array([50.0, 50, 30, 30, 40]), np.array([10.0, -10, 0, 0, 0])
    >>> between(index, rows, net, [2, 3]).round(4).tolist()
    [[0.02, 0.0]]
    """
    all_rows, all_net = rows[: sizes[0]].sum(), np.asarray(net[: sizes[0]].sum())
    terms = np.zeros((len(index.alphas), len(rows)))
    occupied = np.flatnonzero(rows)
    for start in range(0, len(occupied), _POPULATIONS_AT_ONCE):
        block = occupied[start : start + _POPULATIONS_AT_ONCE]
        terms[:, block] = between_terms(index, rows[block], net[block], all_rows, all_net)
    return np.add.reduceat(terms, [0, *accumulate(sizes[:-1])], axis=1)


def decompose(index: Index, counts: Amounts) -> Decomposition:
    """Split a population's index into its parts within and between groups.

    Each part comes from its own formula, and none is found by subtracting the others.

    Args:
        index: The orders of the index and the scale of benefits.
        counts: `[wrongly denied | right | wrongly granted, group]`, for at least one person.

    >>> index = Index(np.array([2.0]), a=1, c=1)
    >>> parts = decompose(index, np.array([[0, 10], [40, 40], [10, 0]]))
    >>> np.concatenate([parts.total, parts.within, parts.between]).round(4).tolist()
    [0.1, 0.08, 0.02]
    """
    rows, net = counts.sum(axis=0), counts[2] - counts[0]
    means = index.mean_benefit(rows, net)
    mean = index.mean_benefit(rows.sum(), net.sum())
    totals = total(index, np.column_stack([counts.sum(axis=1), counts]))
    relative_means = ratio(means, mean)
    weights = np.where(np.isnan(relative_means), np.nan, relative_means ** index.alphas[:, None])
    weights *= rows / rows.sum()
    # For α > 0, a group whose mean benefit is 0 has no index, but no weight either.
    weightless = (rows == 0) | (weights == 0)
    return Decomposition(
        mean=float(mean),
        total=totals[:, 0],
        within=np.where(weightless, 0, weights * totals[:, 1:]).sum(axis=1),
        between=between(index, rows.astype(float), net.astype(float), [len(rows)])[:, 0],
        group_means=means,
        group_weights=weights,
        group_totals=totals[:, 1:],
    )


def between_against_chance(index: Index, counts: Counts) -> tuple[float, float]:
    """Compare `between` at α = 2 with what it would be if people were put in groups at random.

    At α = 2 the index is half the squared coefficient of variation, so this is an analysis of
    variance.

    Args:
        index: The scale of benefits. Its orders are not used.
        counts: `[wrongly denied | right | wrongly granted, group]`, for at least one person.

    Returns:
        The mean of `between` over random groups, and the p-value of the observed one. The p-value
        is NaN if a group expects fewer than `MIN_EXPECTED_ERRORS` errors, because the chi-squared
        tail is then badly wrong.

    >>> index = Index(np.array([2.0]), a=1, c=1)
    >>> expected, p_value = between_against_chance(index, np.array([[0, 10], [40, 40], [10, 0]]))
    >>> round(expected, 4), round(p_value, 6)
    (0.001, 9e-06)
    """
    sizes = counts.sum(axis=0)
    rows, net = sizes[sizes > 0], (counts[2] - counts[0])[sizes > 0]
    denied, right, granted = map(int, counts.sum(axis=1))
    people, degrees_of_freedom = denied + right + granted, len(rows) - 1
    variance = (right * (denied + granted) + 4 * denied * granted) / people**2
    mean = float(index.mean_benefit(rows.sum(), net.sum()))
    if mean == 0:
        return np.nan, np.nan
    expected = degrees_of_freedom / max(people - 1, 1) * variance * (index.a / mean) ** 2 / 2
    too_few = int(rows.min()) * (denied + granted) < MIN_EXPECTED_ERRORS * people
    if degrees_of_freedom == 0 or variance == 0 or too_few:
        return expected, np.nan
    explained = (rows * (net / rows - net.sum() / people) ** 2).sum() / people
    return expected, float(special.chdtrc(degrees_of_freedom, (people - 1) * explained / variance))
