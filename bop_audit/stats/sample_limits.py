"""Limits on testing and estimating the smallest gain over d groups of m = n/d rows.

Monteiro Paes, Long, Ustun and Calmon, On the Epistemic Limits of Personalized Prediction
(NeurIPS 2022): Theorem 1 and Corollary 1 for testing, Theorem 2 and Corollary 2 for estimation.
Both compare d·ln(d/4) with n times an allowance for each row.
"""

import math
from bisect import bisect_left
from functools import lru_cache

import numpy as np

from bop_audit.arrays import Floats

# The largest count that every JSON writer and database in use can hold.
MAX_COUNT = 2**63 - 1


def allowance_for_testing(epsilon: float) -> float:
    """What each row adds to the allowance for testing: ln(1 + 4ε²).

    Args:
        epsilon: The gain that a test should detect in every group.

    >>> round(allowance_for_testing(0.01), 6)
    0.0004
    """
    return math.log1p(4 * epsilon**2)


def allowance_for_estimation(mse: float) -> float:
    """What each row adds to the allowance for estimation: 16 times the mean squared error.

    Args:
        mse: The mean squared error that an estimate of the smallest gain may have.

    >>> allowance_for_estimation(0.0025)
    0.04
    """
    return 16 * mse


def ruled_out(rows: int, groups: int, allowance: float) -> bool:
    """Whether there are too many groups for any method to be reliable on this many rows.

    Args:
        rows: The number of people, n.
        groups: The number of groups, d.
        allowance: From `allowance_for_testing` or `allowance_for_estimation`.

    >>> allowance = allowance_for_testing(0.01)
    >>> ruled_out(4000, 6, allowance), ruled_out(40_000, 6, allowance)
    (True, False)
    """
    return groups > rows or groups * math.log(groups / 4) > rows * allowance


def max_groups(rows: int, allowance: float) -> int:
    """The largest whole number of groups that is not ruled out.

    Args:
        rows: The number of people, n.
        allowance: From `allowance_for_testing` or `allowance_for_estimation`.

    >>> max_groups(1_000_000, allowance_for_testing(0.01))
    118
    """
    return bisect_left(
        range(1, rows + 1), True, key=lambda groups: ruled_out(rows, groups, allowance)
    )


@lru_cache(maxsize=256)  # every audit asks for the same points of the curve
def min_rows(groups: int, allowance: float) -> int | None:
    """The smallest whole number of rows that is not ruled out, or None beyond `MAX_COUNT`.

    Args:
        groups: The number of groups, d.
        allowance: From `allowance_for_testing` or `allowance_for_estimation`.

    >>> min_rows(6, allowance_for_testing(0.01))
    6084
    """
    rows = bisect_left(
        range(MAX_COUNT), True, key=lambda size: not ruled_out(size, groups, allowance)
    )
    return rows if rows < MAX_COUNT else None


def min_epsilon(rows: int, groups: int) -> float | None:
    """The smallest gain for which a test is not ruled out, or None if even 0.5 is.

    Args:
        rows: The number of people, n.
        groups: The number of groups, d.

    >>> round(min_epsilon(4000, 6), 4)
    0.0123
    """
    if ruled_out(rows, groups, allowance_for_testing(0.5)):
        return None
    if groups <= 4:
        return 0.0
    epsilon = min(0.5, math.sqrt(math.expm1(groups * math.log(groups / 4) / rows)) / 2)
    while ruled_out(rows, groups, allowance_for_testing(epsilon)):
        epsilon = math.nextafter(epsilon, 1)
    return epsilon


def error_floor(rows: int, groups: int, epsilon: float) -> float:
    """The least sum of the two error rates that a test can have on the hardest data.

    Args:
        rows: The number of people, n.
        groups: The number of groups, d.
        epsilon: The gain that a test should detect in every group.

    >>> round(error_floor(4000, 6, 0.01), 3)
    0.534
    """
    exponent = (rows / groups * allowance_for_testing(epsilon) - math.log(groups)) / 2
    return -math.expm1(exponent) if exponent < 0 else 0.0


def estimation_applies(rows: int, groups: int) -> bool:
    """Whether `mse_floor` and `mse_ceiling` hold: they need d ≥ 4 and log₂ d ≤ m + 2.

    Args:
        rows: The number of people, n.
        groups: The number of groups, d.

    >>> estimation_applies(4000, 6), estimation_applies(4000, 2)
    (True, False)
    """
    return groups >= 4 and math.log2(groups) <= rows / groups + 2


def mse_floor(rows: int, groups: int) -> float:
    """The mean squared error that no estimate of the smallest gain beats on the hardest data.

    Args:
        rows: The number of people, n.
        groups: The number of groups, d.

    >>> round(mse_floor(4000, 64), 4)
    0.0028
    """
    return math.log(groups / 4) * groups / (16 * rows)


def mse_ceiling(rows: int, groups: int) -> float:
    """A mean squared error that the best estimate of the smallest gain never exceeds.

    Args:
        rows: The number of people, n.
        groups: The number of groups, d.

    >>> round(mse_ceiling(4000, 64), 4)
    0.1096
    """
    return (math.log(groups) + 2 + math.log(2)) * groups / rows


def error_floor_for_sizes(sizes: Floats, evidence: float, copies: int = 1) -> float:
    """The least sum of the two error rates that any test can promise, for groups of these sizes.

    It is 1 − 1 / (2 √ Σ 1/(ρ^m − 1)), from total variation ≤ √χ²/2 in a hard case that is drawn
    towards the small groups. Cornelis et al. (arXiv 2502.02786) extend Theorem 1 to unequal groups.

    Args:
        sizes: Each group's rows, above 0.
        evidence: ln ρ, which is `allowance_for_testing` for a rate, and (ε/σ)² for normal gains.
        copies: How many groups there are of each size.

    >>> round(error_floor_for_sizes(np.array([3.0, 5, 9]), allowance_for_testing(0.2)), 4)
    0.7136
    """
    with np.errstate(over="ignore", divide="ignore"):
        total = copies * (1 / np.expm1(sizes * evidence)).sum()
        return float(np.clip(1 - 1 / (2 * np.sqrt(total)), 0, 1))
