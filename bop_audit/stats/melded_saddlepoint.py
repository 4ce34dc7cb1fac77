"""The melded distribution by a saddlepoint approximation, for counts that are not small.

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
    """Φ⁻¹(F(t)) and, nearly, its slope in t. `above` picks the form for t > 0."""
    shapes = np.array([helped, hurt + 1, rows - helped - hurt + above])
    weights = np.array([1 - t, -1 - t, -t])
    total = rows + 1 + above
    weighted = shapes * weights
    constant = weighted.sum(axis=0)
    linear = (weighted * (-3 * t - weights)).sum(axis=0)
    root = np.sqrt(np.maximum(linear**2 - 4 * total * weights.prod(axis=0) * constant, 0))
    tilt = 2 * constant / np.minimum(linear - root, -1e-30)
    # r* is smooth through a tilt of 0, but is written as 0/0 there.
    tilt = np.where(tilt == 0, 1e-100, tilt)

    room = np.maximum(1 - tilt * weights, 1e-17)
    tilted = weights / room
    shift = tilt * tilted
    # Each shape adds shift² to q², and shift²·(1 − shift·bend) to r².
    tiny = np.abs(shift) < 1e-3
    safe = np.where(tiny, 1, shift)
    kept = 2 * (safe + np.log(room)) / safe**2
    bend = np.where(tiny, 2 / 3 - shift * (1 / 2 - shift * 2 / 5), (1 - kept) / safe)
    kept = np.where(tiny, 1 - shift * bend, kept)

    first = shapes * tilted
    second = first * tilted
    spread = (second * kept).sum(axis=0)
    skew = (second * tilted * bend).sum(axis=0)
    prior = above * tilt * (first[0] + first[1]) / (shapes[0] + shapes[1])
    excess = np.log1p(np.maximum(np.array([tilt * skew / spread, prior]), 1e-16 - 1))
    scale = np.sqrt(spread)
    r = tilt * scale
    return r + (excess[0] / 2 + excess[1]) / r, total / scale
