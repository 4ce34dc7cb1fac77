"""The chance that a weighted sum of gamma variables is negative, by a saddlepoint approximation.

For coefficients c_j and shapes n_j, the cumulant generating function is K(s) = −Σ n_j ln(1 − s
c_j). With s the root of K′, a = sign(s)·√(−2K(s)) and b = s·√K″(s), the chance is about
Φ(a + ln(b/a)/a), which is Barndorff-Nielsen's r*. Its error is relative, so it holds in the tails.
"""

import numpy as np

from bop_audit.arrays import Floats

# The score of a certain event: Φ of it is 1, and Φ of minus it is 0.
CERTAIN = 40.0
# A coefficient this much smaller than the largest counts as 0. Its square would underflow later.
_NEGLIGIBLE = 1e-60


def normal_score(
    coefficients: Floats, shapes: Floats, rates: Floats | None = None
) -> tuple[Floats, Floats]:
    """Φ⁻¹ of the chance that each sum is at most 0, and how it rises as all coefficients fall.

    Args:
        coefficients: By sum and term. They are of the order of 1 or less.
        shapes: The shape of each term's gamma variable. A shape of 0 leaves a term out, and its
            coefficient must then be 0 too.
        rates: How fast each coefficient falls, unless all do at the rate 1.

    One exponential variable is below 3 times another with a chance of 3/4:

    >>> from scipy.special import ndtr
    >>> ndtr(normal_score(np.array([[1.0, -3.0]]), np.ones((1, 2)))[0]).round(2).tolist()
    [0.75]
    """
    # Where the mean is positive the signs are turned, so that the root is always positive.
    sign = np.where((shapes * coefficients).sum(axis=1) > 0, -1.0, 1.0)
    turned = coefficients * sign[:, None]
    highest = turned.max(axis=1)
    score, slope = sign * CERTAIN, np.zeros(len(sign))
    either_way = np.flatnonzero(highest > _NEGLIGIBLE)
    turned, shapes, highest = turned[either_way], shapes[either_way], highest[either_way]

    below_highest = highest[:, None] - turned
    stretched = _saddlepoint(turned, shapes, below_highest, highest)[:, None]
    # For each term, y = s·c / (1 − s·c). Then b² = Σ n y², and a² = Σ n y² (1 − y·bend(y)).
    y = np.maximum(stretched * turned / (1 + stretched * below_highest), 1e-16 - 1)
    tiny = np.abs(y) < 1e-3
    safe = np.where(tiny, 1, y)
    kept = 2 * (safe - np.log1p(safe)) / safe**2
    bend = np.where(tiny, 2 / 3 - y * (1 / 2 - y * 2 / 5), (1 - kept) / safe)
    weighted = shapes * y * y
    a_squared = (weighted * np.where(tiny, 1 - y * bend, kept)).sum(axis=1)
    a = np.sqrt(a_squared)
    log_ratio = np.log1p(np.maximum((weighted * y * bend).sum(axis=1) / a_squared, 1e-16 - 1)) / 2
    score[either_way] = sign[either_way] * (a + log_ratio / a)
    root = stretched[:, 0] / (1 + stretched[:, 0] * highest)
    falling = shapes if rates is None else shapes * rates[either_way] * (1 + y)
    slope[either_way] = root * falling.sum(axis=1) / a
    return score, slope


def _saddlepoint(
    coefficients: Floats, shapes: Floats, below_highest: Floats, highest: Floats
) -> Floats:
    """The root of K′ for sums with a mean of 0 or less, as u = s / (1 − s × highest).

    K′ has a pole at s = 1/highest, and the root often lies right beside it. In u the pole is at
    infinity. With d = highest − c, the root is where Σ n/(1 + u·d) over Σ n·d/(1 + u·d) reaches
    1/highest. That ratio is concave and rising, so Newton's steps from 0 never overshoot.

    Args:
        coefficients, shapes: By sum and term.
        below_highest: How far each coefficient lies below its sum's highest.
        highest: Each sum's highest coefficient, which is positive.
    """
    total = shapes.sum(axis=1)
    root = np.zeros(len(total))
    for _ in range(100):
        damping = 1 / (1 + root[:, None] * below_highest)
        damped = below_highest * damping
        mean = (shapes * damped).sum(axis=1) / total
        slope = (shapes * (damped / mean[:, None] - 1) ** 2).sum(axis=1)
        step = -(shapes * coefficients * damping).sum(axis=1) / (mean * highest * slope)
        root += np.maximum(step, 0)
        if (step <= 1e-7 * root).all():
            break
    return np.maximum(root, 1e-40)  # r* is smooth through 0, but is written as 0/0 there
