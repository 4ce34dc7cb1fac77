"""The melded distribution by a saddlepoint approximation, for counts that are not small.

F, T, B and the counts h, u, m and n are defined in `melded`.

Below 0, T·(2B − 1) is the difference of two parts of a Dirichlet(h, u + 1, n − m) vector, so F(t)
is the chance that a weighted sum of three gamma variables is negative, and the saddlepoint solves
a quadratic. Above 0 the density is that of Dirichlet(h, u + 1, n − m + 1) times 1/T. F is then
Φ(r*), with Barndorff-Nielsen's r* = r + ln(q/r)/r, and the factor 1/T entering q as a prior does.
Its error is relative, so it holds far into the tails.
"""

import numpy as np

from bop_audit.arrays import Flags, Floats


def normal_score(
    helped: Floats, hurt: Floats, rows: Floats, above: Flags, t: Floats
) -> tuple[Floats, Floats]:
    """Φ⁻¹(F(t)) for each group, and an approximation of its slope in t.

    Args:
        helped, hurt, rows: Each group's counts, as in `melded.bounds`.
        above: True to use the form of F for t > 0, and False for t ≤ 0.
        t: The gain to test in each group.

    A score under −1.645 passes a one-sided test at 5%:

    >>> counts = np.array([600.0]), np.array([400.0]), np.array([10_000.0])
    >>> score, _ = normal_score(*counts, above=np.array([True]), t=np.array([0.01]))
    >>> score.round(2).tolist()
    [-3.14]
    """
    shapes = np.array([helped, hurt + 1, rows - helped - hurt + above])
    weights = np.array([1 - t, -1 - t, -t])
    total = rows + 1 + above
    weighted = shapes * weights
    # The saddlepoint, `tilt`, is a root of a quadratic with these two coefficients.
    constant = weighted.sum(axis=0)
    linear = (weighted * (-3 * t - weights)).sum(axis=0)
    discriminant_root = np.sqrt(
        np.maximum(linear**2 - 4 * total * weights.prod(axis=0) * constant, 0)
    )
    tilt = 2 * constant / np.minimum(linear - discriminant_root, -1e-30)
    # r* is smooth through a tilt of 0, but is written as 0/0 there.
    tilt = np.where(tilt == 0, 1e-100, tilt)

    gamma_rates = np.maximum(1 - tilt * weights, 1e-17)
    tilted = weights / gamma_rates
    shift = tilt * tilted
    # Each shape adds shift² to q², and shift²·(1 − shift·bend) to r².
    tiny = np.abs(shift) < 1e-3
    safe_shift = np.where(tiny, 1, shift)
    r_factor = 2 * (safe_shift + np.log(gamma_rates)) / safe_shift**2
    bend = np.where(tiny, 2 / 3 - shift * (1 / 2 - shift * 2 / 5), (1 - r_factor) / safe_shift)
    r_factor = np.where(tiny, 1 - shift * bend, r_factor)

    first_cumulants = shapes * tilted
    second_cumulants = first_cumulants * tilted
    spread = (second_cumulants * r_factor).sum(axis=0)
    skew = (second_cumulants * tilted * bend).sum(axis=0)
    prior_term = above * tilt * (first_cumulants[0] + first_cumulants[1]) / (shapes[0] + shapes[1])
    corrections = np.log1p(np.maximum(np.array([tilt * skew / spread, prior_term]), 1e-16 - 1))
    scale = np.sqrt(spread)
    r = tilt * scale
    return r + (corrections[0] / 2 + corrections[1]) / r, total / scale
