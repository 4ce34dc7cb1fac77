"""Slow, direct forms of the melded distribution that share nothing with the product's."""

import numpy as np
from scipy import integrate, optimize, special, stats


def melded_cdf(helped, hurt, rows, t):
    """Adaptive integration over B, with T's distribution inside: the product does the reverse."""
    m = helped + hurt
    if helped == 0:
        return 1.0 if t >= 0 or hurt == rows else special.betaincc(m + 1, rows - m, -t)
    at_zero = stats.binom.sf(helped - 1, m, 0.5)
    if t == 0:
        return at_zero
    if t < 0 and m == rows:
        return special.betainc(helped, hurt + 1, (1 + t) / 2)
    # With v = |2B − 1| on t's side of 1/2, the event is T ≥ |t|/v below 0, and T ≤ t/v above.
    a, b = (m + 1, rows - m) if t < 0 else (m, rows - m + 1)
    p, q = (hurt + 1, helped) if t < 0 else (helped, hurt + 1)
    tail = special.betaincc if t < 0 else special.betainc
    size = abs(t)

    def integrand(v):
        return stats.beta._pdf((1 + v) / 2, p, q) / 2 * tail(a, b, min(size / v, 1))

    def landmarks(a, b):
        deviation = np.sqrt(a * b / (a + b) ** 2 / (a + b + 1))
        marks = a / (a + b) + deviation * np.array([-60, -25, -10, -4, 0, 4, 10, 25, 60])
        return marks[marks > 0]

    marks = np.concatenate([2 * landmarks(p, q) - 1, size / landmarks(a, b)])
    marks = np.unique(marks[(marks > size) & (marks < 1)])
    area = integrate.quad(
        integrand, size, 1, points=marks, epsabs=0, epsrel=1e-7, limit=200, full_output=True
    )[0]
    return area + (special.betainc(helped, hurt + 1, (1 + t) / 2) if t > 0 else 0)


def melded_lower(helped, hurt, rows, level):
    if hurt == rows:
        return -1.0
    return optimize.brentq(
        lambda t: melded_cdf(helped, hurt, rows, t) - level, -1 + 1e-16, 1 - 1e-16, xtol=1e-18
    )
