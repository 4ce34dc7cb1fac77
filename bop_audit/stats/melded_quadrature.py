"""The melded distribution by numerical integration, for small counts.

F, T and B are defined in `melded`.

F(t) is the mean over T of P(B ≤ 1/2 + t/2T). A Gauss-Legendre rule in ln T covers the range where
T has mass and that chance is neither 0 nor 1; where it is 1, T's own distribution adds the rest.
"""

import numpy as np
from scipy import special

from bop_audit.arrays import Flags, Floats

_ROOTS, _WEIGHTS = np.polynomial.legendre.leggauss(32)
_NODES = (_ROOTS[:, None] + 1) / 2  # moved from [−1, 1] to [0, 1]
_SIDES = np.array([-1.0, 1.0]).reshape(2, 1, 1)
_TINY = 1e-300


def cdf_and_density(
    helped: Floats, hurt: Floats, rows: Floats, t: Floats, size: Floats
) -> tuple[Floats, Floats]:
    """F(t) and its slope in t, for each group.

    Args:
        helped, hurt, rows: Each group's counts, as in `melded.bounds`.
        t: The gain to test in each group, which must not be 0.
        size: A rough value of F(t). Tails that are far smaller than this are left out.

    >>> counts = np.array([60.0]), np.array([20.0]), np.array([1000.0])
    >>> chance, slope = cdf_and_density(*counts, t=np.array([0.02]), size=np.array([0.05]))
    >>> chance.round(3).tolist(), slope.round(1).tolist()
    ([0.016], [4.7])
    """
    closed_form = (t < 0) & ((helped == 0) | (helped + hurt == rows))
    values = np.empty((2, len(t)))
    if closed_form.any():
        values[:, closed_form] = _one_beta(
            helped[closed_form] > 0, hurt[closed_form], rows[closed_form], t[closed_form]
        )
    if not closed_form.all():
        rest = ~closed_form
        values[:, rest] = _integral(helped[rest], hurt[rest], rows[rest], t[rest], size[rest])
    return np.minimum(values[0], 1), values[1]


def _one_beta(all_disagree: Flags, hurt: Floats, rows: Floats, t: Floats) -> tuple[Floats, Floats]:
    """F(t) and its slope where B is always 0 or T is always 1, so no integral is needed.

    Args:
        all_disagree: True where the models disagree on every row, so that T is 1. False where no
            row is helped, so that B is 0.
        hurt, rows: Each group's counts, as in `melded.bounds`.
        t: The gain to test in each group, which must be negative.
    """
    x = np.where(all_disagree, np.minimum((1 - t) / 2, 1 - 1e-16), -t)
    density = _beta_density(hurt + 1, rows - hurt, x) / (1 + all_disagree)
    return np.asarray(special.betaincc(hurt + 1, rows - hurt, x)), density


def _integral(
    helped: Floats, hurt: Floats, rows: Floats, t: Floats, rough: Floats
) -> tuple[Floats, Floats]:
    """F(t) and its slope, by integrating over T, the share of rows on which the models disagree.

    Args:
        helped, hurt, rows: Each group's counts, as in `melded.bounds`.
        t: The gain to test in each group, which must not be 0.
        rough: A rough value of F(t), which sets the range of the integral.
    """
    below_zero = t < 0
    a = helped + hurt + below_zero
    b = rows - a + 1
    logits = _logit_range(np.array([a, helped]), np.array([b, hurt + 1]), 14 - np.log(rough))
    lowest_log_share, highest_log_share = special.log_expit(logits[:, 0])
    # With the sign of t, 2B − 1 almost surely lies between these two values. So the chance under
    # the integral changes only while T is between |t| divided by the one and by the other.
    balance_range = np.sort(np.tanh(logits[:, 1] / 2) * np.sign(t), axis=0)
    stop, start = np.log(np.abs(t)) - np.log(np.maximum(balance_range, _TINY))
    start = np.minimum(np.maximum(start, lowest_log_share), highest_log_share)
    stop = np.minimum(np.maximum(stop, start), highest_log_share)

    log_share = start + (stop - start) * _NODES
    log_density = a * log_share + (b - 1) * np.log(-np.expm1(log_share)) - special.betaln(a, b)
    mass = np.exp(log_density) * (stop - start) * _WEIGHTS[:, None] / 2
    half_inverse = np.exp(-log_share) / 2
    x = np.minimum(np.maximum(0.5 + t * half_inverse, _TINY), 1 - 1e-16)
    integrated = (mass * special.betainc(helped, hurt + 1, x)).sum(axis=0)
    density = (mass * half_inverse * _beta_density(helped, hurt + 1, x)).sum(axis=0)

    certain_part = np.empty(len(t))
    certain_part[~below_zero] = special.betainc(
        a[~below_zero], b[~below_zero], np.exp(start[~below_zero])
    )
    certain_part[below_zero] = special.betaincc(
        a[below_zero], b[below_zero], np.exp(stop[below_zero])
    )
    return integrated + certain_part, density


def _logit_range(a: Floats, b: Floats, depth: Floats) -> Floats:
    """A lower and an upper logit that enclose nearly all of Beta(a, b), on a new first axis.

    They come from Chernoff's bound. SciPy's quantile function is slower, and is wrong for some
    shapes, such as (1000, 1e9).

    Args:
        a, b: The shapes of the beta distributions, as arrays with two axes.
        depth: The mass left outside on each side is under exp(−depth).

    >>> shape = np.array([[50.0]])
    >>> special.expit(_logit_range(shape, shape, np.array([14.0]))).round(2).ravel().tolist()
    [0.25, 0.75]
    """
    total = a + b
    share, other_share = a / total, b / total
    offset = _SIDES * np.sqrt(2 * depth / (total * share * other_share))
    # The exponent is convex, so every Newton step lands on the safe side.
    for _ in range(3):
        down, up = np.expm1(-share * offset), np.expm1(other_share * offset)
        mean = other_share * down + share * up
        offset -= (
            (np.log1p(mean) - depth / total) * (1 + mean) / (share * other_share * (up - down))
        )
    logits: Floats = np.log(a / b) + offset
    return logits


def _beta_density(a: Floats, b: Floats, x: Floats) -> Floats:
    """The density of Beta(a, b) at x.

    Args:
        a, b: The shapes of the distribution.
        x: Points strictly between 0 and 1.

    >>> _beta_density(np.array([2.0]), np.array([2.0]), np.array([0.5])).round(4).tolist()
    [1.5]
    """
    logs = (a - 1) * np.log(x) + (b - 1) * np.log1p(-x) - special.betaln(a, b)
    density: Floats = np.exp(logs)
    return density
