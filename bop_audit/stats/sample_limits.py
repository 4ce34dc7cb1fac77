"""Limits on testing and estimating the smallest gain over d groups of m = n/d rows.

Monteiro Paes, Long, Ustun and Calmon, On the Epistemic Limits of Personalized Prediction
(NeurIPS 2022): Theorem 1 and Corollary 1 for testing, Theorem 2 and Corollary 2 for estimation.
Both compare d·ln(d/4) with n times an allowance for each row.
"""

import math
from bisect import bisect_left
from functools import lru_cache

# The largest count that every JSON writer and database in use can hold.
MAX_COUNT = 2**63 - 1


def allowance_for_testing(epsilon: float) -> float:
    return math.log1p(4 * epsilon**2)


def allowance_for_estimation(mse: float) -> float:
    return 16 * mse


def ruled_out(rows: int, groups: int, allowance: float) -> bool:
    return groups > rows or groups * math.log(groups / 4) > rows * allowance


def max_groups(rows: int, allowance: float) -> int:
    """The largest whole number of groups that is not ruled out."""
    return bisect_left(range(1, rows + 1), True, key=lambda d: ruled_out(rows, d, allowance))


@lru_cache(maxsize=256)  # every audit asks for the same points of the curve
def min_rows(groups: int, allowance: float) -> int | None:
    """The smallest whole number of rows that is not ruled out; None beyond `MAX_COUNT`."""
    rows = bisect_left(range(MAX_COUNT), True, key=lambda n: not ruled_out(n, groups, allowance))
    return rows if rows < MAX_COUNT else None


def min_epsilon(rows: int, groups: int) -> float | None:
    """The smallest gain that is not ruled out; None if even 0.5 is."""
    if ruled_out(rows, groups, allowance_for_testing(0.5)):
        return None
    if groups <= 4:
        return 0.0
    epsilon = min(0.5, math.sqrt(math.expm1(groups * math.log(groups / 4) / rows)) / 2)
    while ruled_out(rows, groups, allowance_for_testing(epsilon)):
        epsilon = math.nextafter(epsilon, 1)
    return epsilon


def error_floor(rows: int, groups: int, epsilon: float) -> float:
    """The least sum of the two error rates that a test can have on the hardest data."""
    exponent = (rows / groups * allowance_for_testing(epsilon) - math.log(groups)) / 2
    return -math.expm1(exponent) if exponent < 0 else 0.0


def estimation_applies(rows: int, groups: int) -> bool:
    return groups >= 4 and math.log2(groups) <= rows / groups + 2


def mse_floor(rows: int, groups: int) -> float:
    return math.log(groups / 4) * groups / (16 * rows)


def mse_ceiling(rows: int, groups: int) -> float:
    return (math.log(groups) + 2 + math.log(2)) * groups / rows
