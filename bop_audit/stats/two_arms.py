"""Bounds on the difference of two arms' means, for outcomes within a known range.

Each arm's mean has the distribution of `dirichlet`, with the pseudo-observation at the end of the
range that speaks against the claim. The bound is a quantile of their difference. For outcomes of 0
and 1 it is the melded interval of Fay, Proschan and Brittain (2015).
"""

from dataclasses import replace

import numpy as np
from scipy import special

from bop_audit.arrays import Bins, Floats, Indices
from bop_audit.stats.bounds import Bounds, Level, on_tested_side
from bop_audit.stats.dirichlet import Samples, in_blocks
from bop_audit.stats.roots import EDGE, solve

_NODES, _WEIGHTS = special.roots_hermitenorm(16)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()
_AT_ONCE = 256  # groups


def bounds(
    generic: Bins,
    personalized: Bins,
    span: float,
    *,
    required: float,
    level: Level,
    upper_level: float,
) -> Bounds:
    """One-sided bounds on each group's gain, and its p-value against `required`.

    Args:
        generic, personalized: Each arm's outcomes, from 0 to `span`. No arm is empty.
        span: The distance from the worst outcome to the best.
        required, level, upper_level: As for `dirichlet.bounds`.

    With 100 and 150 successes in 1,000 people each:

    >>> zeros = np.zeros(2, dtype=int)
    >>> arm = lambda k: Bins(1, zeros, np.array([1000.0 - k, k]), np.arange(2.0), zeros)
    >>> found = bounds(arm(100), arm(150), 1, required=0, level=0.05, upper_level=0.05)
    >>> np.concatenate([found.lower, found.upper]).round(3).tolist()
    [0.025, 0.075]
    """
    lower, p_value, levels = np.empty((3, 2, generic.groups))
    levels[0], levels[1] = level, upper_level
    mark = float(np.clip(required / span, -1, 1))
    for first in range(0, generic.groups, _AT_ONCE):
        at = np.arange(first, min(first + _AT_ONCE, generic.groups))
        before, after = _points(generic.of(at), personalized.of(at), span)
        # An upper bound is a lower bound with the two arms swapped.
        for side, (gaining, other) in enumerate([(after, before), (before, after)]):
            terms = gaining, replace(other, gains=-other.gains)
            lower[side, at], p_value[side, at] = _lower(
                *terms, levels[side, at], -mark if side else mark
            )
    return Bounds(
        on_tested_side(span * lower[0], p_value[0] < level, required) + 0.0,
        0.0 - on_tested_side(span * lower[1], p_value[1] < upper_level, -required),
        p_value[0],
    )


def _points(generic: Bins, personalized: Bins, span: float) -> tuple[Samples, Samples]:
    """Both arms on a scale from −1 to 1, in arrays of one shape.

    Args:
        generic, personalized, span: As for `bounds`.
    """
    size = generic.groups
    both = Bins(
        2 * size,
        np.concatenate([generic.group, size + personalized.group]),
        np.concatenate([generic.rows, personalized.rows]),
        np.concatenate([generic.mean, personalized.mean]) - span / 2,
        np.concatenate([generic.spread, personalized.spread]),
    )
    [(_, found)] = in_blocks(both, span / 2, together=2 * size)
    return Samples(found.gains[:size], found.rows[:size]), Samples(
        found.gains[size:], found.rows[size:]
    )


def _lower(first: Samples, second: Samples, level: Floats, mark: float) -> tuple[Floats, Floats]:
    """The `level` quantile of the two means' average, and its chance of being at most `mark`.

    Args:
        first, second: The arm that is to gain, and the other one negated.
        level, mark: A chance for each group, and the required gain over the span.
    """
    (mean, error), (other_mean, other_error) = first.moments(1), second.moments(1)
    # The integral runs over the narrower mean, along which the wider one changes slowly.
    swap = (error < other_error)[:, None]
    wide = Samples(
        np.where(swap, second.gains, first.gains), np.where(swap, second.rows, first.rows)
    )
    size, nodes = len(level), len(_NODES)
    narrow = Samples(
        np.where(swap, first.gains, second.gains).repeat(nodes, axis=0),
        np.where(swap, first.rows, second.rows).repeat(nodes, axis=0),
    )
    points = narrow.quantile(np.tile(special.ndtr(_NODES), size)).reshape(size, nodes)

    def score(groups: Indices, t: Floats) -> tuple[Floats, Floats]:
        """As `Samples.score`, for the average.

        Args:
            groups, t: The groups' positions, and a value for each.
        """
        found = wide.score(groups.repeat(nodes), (2 * t[:, None] - points[groups]).ravel())
        scores, slopes = (each.reshape(-1, nodes) for each in found)
        total = special.ndtri(np.clip(special.ndtr(scores) @ _WEIGHTS, 1e-300, 1 - 1e-16))
        density = np.exp(np.minimum((total[:, None] ** 2 - scores**2) / 2, 50)) * slopes
        return total, 2 * density @ _WEIGHTS

    everyone, target, edge = np.arange(size), special.ndtri(level), np.full(size, EDGE)
    guess = (mean + other_mean + target * np.hypot(error, other_error)) / 2
    roots = np.arctanh(np.clip(guess, -0.99, 0.99))
    solve(score, everyone, roots, target, (-edge, edge), np.full(size, 1e-6))
    return np.tanh(roots), special.ndtr(score(everyone, np.full(size, mark))[0])


def growth_needed(
    generic: Bins, personalized: Bins, span: float, *, required: float, level: Floats, power: float
) -> Floats:
    """How many times as large each group must be to pass, by a normal approximation.

    Args:
        generic, personalized, span, required, level: As for `bounds`.
        power: The chance with which it is to pass, were the observed means true.

    >>> zeros = np.zeros(2, dtype=int)
    >>> arm = lambda k: Bins(1, zeros, np.array([1000.0 - k, k]), np.arange(2.0), zeros)
    >>> growth_needed(arm(100), arm(110), 1, required=0, level=np.array([0.05]), power=0.8).round()
    array([12.])
    """
    (before, low, spread), (after, high, other_spread) = generic.moments(), personalized.moments()
    error = np.sqrt(spread**2 / before + other_spread**2 / after)
    width = (special.ndtri(power) - special.ndtri(level)) * error
    # With little spread, the pseudo-observations alone must be outweighed.
    pseudo = (span - low) / before + high / after
    pseudo = pseudo * np.where(width > pseudo, 1, -np.log(level))
    margin = high - low - required
    return np.asarray(((width + np.sqrt(width**2 + 4 * margin * pseudo)) / (2 * margin)) ** 2)
