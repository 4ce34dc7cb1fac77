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
from bop_audit.stats.bounds import Bounds, on_tested_side

# Groups at a time: the working arrays then stay in the processor's cache.
_BLOCK = 2048
# Roots are sought in atanh t, which straightens F near ±1. tanh of this is just short of 1.
_EDGE = 18.0
_NEAR_ZERO = 1e-30
# Below this, far beyond any level in use, the approximation's few per cent of error are harmless.
_FAR_TAIL = 1e-18


def bounds(
    helped: Counts, hurt: Counts, rows: Counts, *, required: float, level: float, upper_level: float
) -> Bounds:
    """One-sided bounds, and the p-value against `required`, for groups with at least one row."""
    place, chosen = distinct([helped, hurt, rows])
    # An upper bound is a lower bound with the two models swapped, so both are found at once.
    h, u, n = np.array(
        [[helped[chosen], hurt[chosen]], [hurt[chosen], helped[chosen]], [rows[chosen]] * 2],
        dtype=float,
    ).reshape(3, -1)
    levels = np.repeat([level, upper_level], len(chosen))
    at_zero = mcnemar(h, u)
    marks = np.repeat([required, -required], len(chosen))
    p_values = (at_zero if required == 0 else cdf(h, u, n, marks)).reshape(2, -1)
    found = _in_blocks(_quantile, h, u, n, levels, at_zero).reshape(2, -1)
    lower = on_tested_side(found[0], p_values[0] < level, required)
    upper = -on_tested_side(found[1], p_values[1] < upper_level, -required)
    return Bounds(lower[place] + 0.0, upper[place] + 0.0, p_values[0][place])


def mcnemar(helped: Floats, hurt: Floats) -> Floats:
    """F(0): the one-sided exact McNemar p-value."""
    # SciPy's time grows with the counts, and from here on the two agree to seven digits.
    huge = np.minimum(helped, hurt) >= 10_000
    p_value = np.ones(len(helped))
    exact = (helped > 0) & ~huge
    p_value[exact] = special.betainc(helped[exact], hurt[exact] + 1, 0.5)
    if huge.any():
        h, u = helped[huge], hurt[huge]
        zero = np.zeros(len(h))
        p_value[huge] = special.ndtr(saddlepoint.normal_score(h, u, h + u, zero > 0, zero)[0])
    return p_value


def cdf(helped: Floats, hurt: Floats, rows: Floats, t: Floats | float) -> Floats:
    """F(t), for −1 < t < 1."""
    marks = np.broadcast_to(t, helped.shape)
    # A mark this close to 0 is 0 for any count that a float can hold.
    if (np.abs(marks) < _NEAR_ZERO).all():
        return mcnemar(helped, hurt)
    return _in_blocks(_cdf, helped, hurt, rows, marks)


def _cdf(h: Floats, u: Floats, n: Floats, t: Floats) -> Floats:
    values = np.ones(len(h))
    live = np.flatnonzero((h > 0) | ((t < 0) & (u < n)))
    h, u, n, t = h[live], u[live], n[live], t[live]
    found = special.ndtr(saddlepoint.normal_score(h, u, n, t > 0, t)[0])
    small = _is_small(h, u, n) & (found > _FAR_TAIL)
    if small.any():
        size = np.minimum(found[small], 0.05)
        found[small] = quadrature.cdf_and_density(h[small], u[small], n[small], t[small], size)[0]
    values[live] = found
    return values


def _quantile(h: Floats, u: Floats, n: Floats, level: Floats, at_zero: Floats) -> Floats:
    values = np.full(len(h), -1.0)
    live = np.flatnonzero(u < n)
    h, u, n, level = h[live], u[live], n[live], level[live]
    above = at_zero[live] < level
    target = special.ndtri(level)

    def approximate(at: Indices, t: Floats) -> tuple[Floats, Floats]:
        return saddlepoint.normal_score(h[at], u[at], n[at], above[at], t)

    def integrate(at: Indices, t: Floats) -> tuple[Floats, Floats]:
        p, density = quadrature.cdf_and_density(h[at], u[at], n[at], t, level[at])
        z = special.ndtri(np.minimum(np.maximum(p, 1e-300), 1 - 1e-16))
        return z, density * np.sqrt(2 * np.pi) * np.exp(z * z / 2)

    # In atanh t the distribution is close to normal, which gives the first guess.
    gains, losses = n + h - u + 0.5, n - h + u + 1.5
    variance = ((h + u + 1) * (n - h - u + 1) + 4 * (h + 0.25) * (u + 1)) * (n + 1)
    roots = np.log(gains / losses) / 2 + target * np.sqrt(variance) / (gains * losses)
    small = _is_small(h, u, n)
    ends = np.where(above, _NEAR_ZERO, -_EDGE), np.where(above, _EDGE, -_NEAR_ZERO)
    roots = np.minimum(np.maximum(roots, ends[0]), ends[1])
    _solve(approximate, np.arange(len(h)), roots, target, ends, np.where(small, 0.1, 1e-5))
    _solve(integrate, np.flatnonzero(small), roots, target, ends, np.full(len(h), 5e-3))
    values[live] = np.tanh(roots)
    return values


def _is_small(h: Floats, u: Floats, n: Floats) -> Flags:
    """Where the saddlepoint approximation could be off by more than a part in 1,000."""
    fewer = np.minimum(h, u)
    middle = np.maximum(fewer, np.minimum(np.maximum(h, u), n - h - u))
    small: Flags = (fewer < 40) & (middle < 2000)
    return small


def _solve(
    score: Callable[[Indices, Floats], tuple[Floats, Floats]],
    at: Indices,
    roots: Floats,
    target: Floats,
    ends: tuple[Floats, Floats],
    tolerance: Floats,
) -> None:
    """Move `roots[at]` to where the score meets its target: Newton's method inside a bracket.

    SciPy's vectorised root finder takes no slope, and costs more to start than a small audit.
    """
    low, high = ends[0][at], ends[1][at]
    for _ in range(120):
        if not len(at):
            return
        now = roots[at]
        z, slope = score(at, np.tanh(now))
        gap = target[at] - z
        low, high = np.where(gap > 0, now, low), np.where(gap > 0, high, now)
        step = now + gap * np.cosh(now) ** 2 / np.maximum(slope, 1e-200)
        inside = (low <= step) & (step <= high)
        roots[at] = np.where(inside, step, (low + high) / 2)
        close = inside & (np.abs(gap) < tolerance[at])
        moving = ~close & (np.tanh(high) - np.tanh(low) > 4e-16 * np.abs(np.tanh(now)))
        at, low, high = at[moving], low[moving], high[moving]


def _in_blocks(function: Callable[..., Floats], *columns: Floats) -> Floats:
    values = np.empty(len(columns[0]))
    for start in range(0, len(values), _BLOCK):
        block = slice(start, start + _BLOCK)
        values[block] = function(*(column[block] for column in columns))
    return values
