"""Find, for many groups at once, the point between −1 and 1 at which a rising score has a value."""

from collections.abc import Callable

import numpy as np

from bop_audit.arrays import Floats, Indices

# Roots are sought in atanh t, which straightens a score near ±1. tanh of this is just short of 1.
EDGE = 18.0


def solve(
    score: Callable[[Indices, Floats], tuple[Floats, Floats]],
    unsolved: Indices,
    roots: Floats,
    target: Floats,
    bracket: tuple[Floats, Floats],
    tolerance: Floats,
) -> None:
    """Move roots to where their scores meet the target, by Newton's method inside a bracket.

    SciPy's vectorised root finder takes no slope, and starting it costs more than a small audit.

    Args:
        score: Takes groups' positions and a point t for each, and gives the scores and slopes.
        unsolved: The positions of the groups to solve.
        roots: Every group's first guess, as atanh(t). The answers are written into this array.
        target: The score that each group must reach.
        bracket: The lowest and the highest possible root of each group.
        tolerance: A group takes its last step once its score is this close to the target.

    >>> roots, bracket = np.zeros(1), (np.array([-EDGE]), np.array([EDGE]))
    >>> line = lambda groups, t: (4 * t, np.array([4.0]))
    >>> solve(line, np.array([0]), roots, np.array([1.0]), bracket, np.array([1e-9]))
    >>> np.tanh(roots).round(6).tolist()
    [0.25]
    """
    low, high = bracket[0][unsolved], bracket[1][unsolved]
    for step in range(120):
        if not len(unsolved):
            return
        current = roots[unsolved]
        value, slope = score(unsolved, np.tanh(current))
        gap = target[unsolved] - value
        low, high = np.where(gap > 0, current, low), np.where(gap > 0, high, current)
        proposed = current + gap * np.cosh(current) ** 2 / np.maximum(slope, 1e-200)
        # Where the slope is far off, Newton's steps crawl, so later every other one is a halving.
        inside = (low <= proposed) & (proposed <= high) & (step < 10 or step % 2 == 0)
        roots[unsolved] = np.where(inside, proposed, (low + high) / 2)
        close = inside & (np.abs(gap) < tolerance[unsolved])
        moving = ~close & (np.tanh(high) - np.tanh(low) > 4e-16 * np.abs(np.tanh(current)))
        unsolved, low, high = unsolved[moving], low[moving], high[moving]
