"""The melded distribution by numerical integration, for small counts.

F(t) is the mean over T of P(B ≤ 1/2 + t/2T). A Gauss-Legendre rule in ln T covers the range where
T has mass and that chance is neither 0 nor 1; where it is 1, T's own distribution adds the rest.
"""

import numpy as np
from scipy import special

from bop_audit.arrays import Flags, Floats

_ROOTS, _WEIGHTS = np.polynomial.legendre.leggauss(32)
_NODES = (_ROOTS[:, None] + 1) / 2
_SIDES = np.array([-1.0, 1.0]).reshape(2, 1, 1)
_TINY = 1e-300


def cdf_and_density(
    helped: Floats, hurt: Floats, rows: Floats, t: Floats, size: Floats
) -> tuple[Floats, Floats]:
    """F(t) and its slope, for t ≠ 0. `size` is a rough F(t): it sets which tails are negligible."""
    closed = (t < 0) & ((helped == 0) | (helped + hurt == rows))
    values = np.empty((2, len(t)))
    if closed.any():
        values[:, closed] = _one_beta(helped[closed] > 0, hurt[closed], rows[closed], t[closed])
    if not closed.all():
        rest = ~closed
        values[:, rest] = _integral(helped[rest], hurt[rest], rows[rest], t[rest], size[rest])
    return np.minimum(values[0], 1), values[1]


def _one_beta(all_disagree: Flags, hurt: Floats, rows: Floats, t: Floats) -> tuple[Floats, Floats]:
    """Where B is the point 0 or T the point 1, only the other is left."""
    x = np.where(all_disagree, np.minimum((1 - t) / 2, 1 - 1e-16), -t)
    density = _beta_density(hurt + 1, rows - hurt, x) / (1 + all_disagree)
    return np.asarray(special.betaincc(hurt + 1, rows - hurt, x)), density


def _integral(
    helped: Floats, hurt: Floats, rows: Floats, t: Floats, size: Floats
) -> tuple[Floats, Floats]:
    below = t < 0
    a = helped + hurt + below
    b = rows - a + 1
    logits = _logit_range(np.array([a, helped]), np.array([b, hurt + 1]), 14 - np.log(size))
    t_first, t_last = special.log_expit(logits[:, 0])
    # 2B − 1, signed like t, lies between these two; so the integrand moves only for T in |t|/them.
    signed = np.sort(np.tanh(logits[:, 1] / 2) * np.sign(t), axis=0)
    last, first = np.log(np.abs(t)) - np.log(np.maximum(signed, _TINY))
    first = np.minimum(np.maximum(first, t_first), t_last)
    last = np.minimum(np.maximum(last, first), t_last)

    log_share = first + (last - first) * _NODES
    log_density = a * log_share + (b - 1) * np.log(-np.expm1(log_share)) - special.betaln(a, b)
    mass = np.exp(log_density) * (last - first) * _WEIGHTS[:, None] / 2
    inverse = np.exp(-log_share) / 2
    x = np.minimum(np.maximum(0.5 + t * inverse, _TINY), 1 - 1e-16)
    inside = (mass * special.betainc(helped, hurt + 1, x)).sum(axis=0)
    density = (mass * inverse * _beta_density(helped, hurt + 1, x)).sum(axis=0)

    certain = np.empty(len(t))
    certain[~below] = special.betainc(a[~below], b[~below], np.exp(first[~below]))
    certain[below] = special.betaincc(a[below], b[below], np.exp(last[below]))
    return inside + certain, density


def _logit_range(a: Floats, b: Floats, depth: Floats) -> Floats:
    """Logits outside which Beta(a, b) has mass under exp(−depth), by Chernoff's bound.

    SciPy's quantile function is slower, and wrong for some shapes, such as (1000, 1e9).
    """
    total = a + b
    p, q = a / total, b / total
    offset = _SIDES * np.sqrt(2 * depth / (total * p * q))
    # The exponent is convex, so every Newton step lands on the safe side.
    for _ in range(3):
        down, up = np.expm1(-p * offset), np.expm1(q * offset)
        mean = q * down + p * up
        offset -= (np.log1p(mean) - depth / total) * (1 + mean) / (p * q * (up - down))
    logits: Floats = np.log(a / b) + offset
    return logits


def _beta_density(a: Floats, b: Floats, x: Floats) -> Floats:
    logs = (a - 1) * np.log(x) + (b - 1) * np.log1p(-x) - special.betaln(a, b)
    density: Floats = np.exp(logs)
    return density
