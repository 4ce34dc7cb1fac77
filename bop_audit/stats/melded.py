"""Melded bounds on a paired difference of rates, which agree with the exact McNemar test.

Fay and Lumbard, Statistics in Medicine 40 (2021). For h helped and u hurt among n rows, with
m = h + u, F(t) = P(T·(2B − 1) ≤ t), where B ~ Beta(h, u + 1) and, independently,
T ~ Beta(m, n − m + 1) for t > 0 and Beta(m + 1, n − m) for t < 0. F(r) is the p-value against a
gain of at most r, and F's quantiles are the lower bounds.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from bop_audit.arrays import Counts, Flags, Floats, Indices, distinct
from bop_audit.stats import melded_quadrature as quadrature
from bop_audit.stats import melded_saddlepoint as saddlepoint
from bop_audit.stats.bounds import Bounds, Level, on_tested_side
from bop_audit.stats.roots import EDGE, solve

# With this many groups at a time, the working arrays stay in the processor's cache.
_GROUPS_AT_ONCE = 2048
_NEAR_ZERO = 1e-30
# A p-value under this is far below any level in use, so an error of a few per cent is harmless.
_FAR_TAIL = 1e-18


def bounds(
    helped: Counts, hurt: Counts, rows: Counts, *, required: float, level: Level, upper_level: float
) -> Bounds:
    """One-sided bounds on each group's gain, and its p-value against `required`.

    Args:
        helped: Each group's rows on which only the personalized model is right.
        hurt: Each group's rows on which only the generic model is right.
        rows: Each group's number of rows, which must not be 0.
        required: The gain that a group must exceed.
        level: The chance that a lower bound may lie above the true gain.
        upper_level: The chance that an upper bound may lie below the true gain.

    A group of 1,000 has 60 rows helped and 20 hurt, which is a gain of 0.04:

    >>> counts = np.array([60]), np.array([20]), np.array([1000])
    >>> found = bounds(*counts, required=0.02, level=0.05, upper_level=0.05)
    >>> np.concatenate([found.lower, found.upper, found.p_value]).round(3).tolist()
    [0.024, 0.056, 0.016]
    """
    # Groups with equal counts have equal bounds, so each distinct set of counts is solved once.
    level = np.broadcast_to(level, len(rows))
    of_group, examples = distinct([helped, hurt, rows, np.unique(level, return_inverse=True)[1]])
    level = level[examples]
    counts = np.array([helped, hurt, rows], dtype=float)[:, examples]
    # An upper bound is a lower bound with the two models swapped, so both are found at once.
    wins, losses, sizes = np.concatenate([counts, counts[[1, 0, 2]]], axis=1)
    levels = np.append(level, np.full(len(examples), upper_level))
    p_at_zero = mcnemar(wins, losses)
    required_gains = np.repeat([required, -required], len(examples))
    p_values = p_at_zero if required == 0 else cdf(wins, losses, sizes, required_gains)
    p_values = p_values.reshape(2, -1)
    quantiles = _in_blocks(_quantile, wins, losses, sizes, levels, p_at_zero).reshape(2, -1)
    lower = on_tested_side(quantiles[0], p_values[0] < level, required)
    upper = -on_tested_side(quantiles[1], p_values[1] < upper_level, -required)
    # Adding 0.0 turns -0.0 into 0.0.
    return Bounds(lower[of_group] + 0.0, upper[of_group] + 0.0, p_values[0][of_group])


def mcnemar(helped: Floats, hurt: Floats) -> Floats:
    """F(0), which is the one-sided p-value of the exact McNemar test.

    Args:
        helped: Each group's rows on which only the personalized model is right.
        hurt: Each group's rows on which only the generic model is right.

    Five rows helped and none hurt are as likely by chance as five heads in a row:

    >>> mcnemar(np.array([5.0]), np.array([0.0])).round(5).tolist()
    [0.03125]
    """
    # SciPy's time grows with the counts. From 10,000 on, the saddlepoint agrees to seven digits.
    huge = np.minimum(helped, hurt) >= 10_000
    p_value = np.ones(len(helped))
    exact = (helped > 0) & ~huge
    p_value[exact] = special.betainc(helped[exact], hurt[exact] + 1, 0.5)
    if huge.any():
        helped, hurt = helped[huge], hurt[huge]
        zero = np.zeros(len(helped))
        score, _ = saddlepoint.normal_score(helped, hurt, helped + hurt, zero > 0, zero)
        p_value[huge] = special.ndtr(score)
    return p_value


def cdf(helped: Floats, hurt: Floats, rows: Floats, t: Floats | float) -> Floats:
    """F(t), which is each group's p-value against a gain of at most t.

    Args:
        helped, hurt, rows: Each group's counts, as in `bounds`.
        t: The gain to test, strictly between −1 and 1. Give one for all groups or one for each.

    >>> cdf(np.array([60.0]), np.array([20.0]), np.array([1000.0]), 0.02).round(3).tolist()
    [0.016]
    """
    gains = np.broadcast_to(t, helped.shape)
    # A gain this close to 0 acts as 0 for any count that a float can hold.
    if (np.abs(gains) < _NEAR_ZERO).all():
        return mcnemar(helped, hurt)
    return _in_blocks(_cdf, helped, hurt, rows, gains)


def _cdf(helped: Floats, hurt: Floats, rows: Floats, t: Floats) -> Floats:
    """F(t) for one block of groups: by the saddlepoint, and by integration for small counts.

    Args:
        helped, hurt, rows: Each group's counts, as in `bounds`.
        t: The gain to test in each group.
    """
    values = np.ones(len(helped))
    below_one = np.flatnonzero((helped > 0) | ((t < 0) & (hurt < rows)))
    helped, hurt, rows, t = helped[below_one], hurt[below_one], rows[below_one], t[below_one]
    chances = special.ndtr(saddlepoint.normal_score(helped, hurt, rows, t > 0, t)[0])
    small = _is_small(helped, hurt, rows) & (chances > _FAR_TAIL)
    if small.any():
        rough = np.minimum(chances[small], 0.05)
        chances[small] = quadrature.cdf_and_density(
            helped[small], hurt[small], rows[small], t[small], rough
        )[0]
    values[below_one] = chances
    return values


def _quantile(
    helped: Floats, hurt: Floats, rows: Floats, level: Floats, p_at_zero: Floats
) -> Floats:
    """The lower bounds of one block of groups: each is the t at which F(t) equals `level`.

    Args:
        helped, hurt, rows: Each group's counts, as in `bounds`.
        level: The chance that each bound may lie above the true gain.
        p_at_zero: Each group's F(0), which tells on which side of 0 its bound lies.
    """
    values = np.full(len(helped), -1.0)
    not_all_hurt = np.flatnonzero(hurt < rows)
    helped, hurt, rows, level = (column[not_all_hurt] for column in (helped, hurt, rows, level))
    above_zero = p_at_zero[not_all_hurt] < level
    target = special.ndtri(level)

    def approximate(groups: Indices, t: Floats) -> tuple[Floats, Floats]:
        """Φ⁻¹(F(t)) and its slope, by the saddlepoint.

        Args:
            groups: The positions of the groups to evaluate.
            t: A gain for each of them.
        """
        return saddlepoint.normal_score(
            helped[groups], hurt[groups], rows[groups], above_zero[groups], t
        )

    def integrate(groups: Indices, t: Floats) -> tuple[Floats, Floats]:
        """Φ⁻¹(F(t)) and its slope, by integration.

        Args:
            groups: The positions of the groups to evaluate.
            t: A gain for each of them.
        """
        chance, density = quadrature.cdf_and_density(
            helped[groups], hurt[groups], rows[groups], t, level[groups]
        )
        score = special.ndtri(np.minimum(np.maximum(chance, 1e-300), 1 - 1e-16))
        return score, density * np.sqrt(2 * np.pi) * np.exp(score * score / 2)

    # In atanh t the distribution is close to normal, which gives the first guess.
    upside, downside = rows + helped - hurt + 0.5, rows - helped + hurt + 1.5
    agreement_term = (helped + hurt + 1) * (rows - helped - hurt + 1)
    variance = (agreement_term + 4 * (helped + 0.25) * (hurt + 1)) * (rows + 1)
    roots = np.log(upside / downside) / 2 + target * np.sqrt(variance) / (upside * downside)
    small = _is_small(helped, hurt, rows)
    bracket = (
        np.where(above_zero, _NEAR_ZERO, -EDGE),
        np.where(above_zero, EDGE, -_NEAR_ZERO),
    )
    roots = np.minimum(np.maximum(roots, bracket[0]), bracket[1])
    solve(approximate, np.arange(len(helped)), roots, target, bracket, np.where(small, 0.1, 1e-5))
    solve(integrate, np.flatnonzero(small), roots, target, bracket, np.full(len(helped), 5e-3))
    values[not_all_hurt] = np.tanh(roots)
    return values


def _is_small(helped: Floats, hurt: Floats, rows: Floats) -> Flags:
    """Whether the saddlepoint approximation could be off by more than a part in 1,000.

    Args:
        helped, hurt, rows: Each group's counts, as in `bounds`.

    >>> _is_small(np.array([60.0, 60]), np.array([20.0, 50]), np.array([1000.0, 1000])).tolist()
    [True, False]
    """
    fewer = np.minimum(helped, hurt)
    middle_count = np.maximum(fewer, np.minimum(np.maximum(helped, hurt), rows - helped - hurt))
    small: Flags = (fewer < 40) & (middle_count < 2000)
    return small


def _in_blocks(function: Callable[..., Floats], *columns: Floats) -> Floats:
    """Apply a function to `_GROUPS_AT_ONCE` groups at a time, and join the results.

    Args:
        function: Takes a slice of each column, and gives one value for each group in it.
        columns: Arrays that each have one value for each group.

    >>> _in_blocks(np.add, np.array([1.0, 2.0]), np.array([10.0, 20.0])).tolist()
    [11.0, 22.0]
    """
    values = np.empty(len(columns[0]))
    for start in range(0, len(values), _GROUPS_AT_ONCE):
        block = slice(start, start + _GROUPS_AT_ONCE)
        values[block] = function(*(column[block] for column in columns))
    return values
