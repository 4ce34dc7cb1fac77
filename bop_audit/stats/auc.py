"""Bounds on the difference between two models' AUC, from each person's placements.

A positive row's placement is the share of its group's negatives that score below it, and a
negative row's is the share of positives above it (DeLong, DeLong and Clarke-Pearson, Biometrics
44, 1988). In either class, the mean of personalized minus generic placement is the gain in AUC.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from bop_audit.arrays import Bins, Flags, Floats, Indices
from bop_audit.stats import dirichlet
from bop_audit.stats.bounds import Bounds, Level, on_tested_side
from bop_audit.stats.dirichlet_planner import smallest_size
from bop_audit.stats.roots import EDGE, solve


@dataclass(frozen=True)
class Gains:
    """Each group's gain in AUC, and what is known of its uncertainty. Groups have both classes."""

    gain: Floats
    negatives: Bins  # the differences of placement among each group's negative rows
    positives: Bins
    rounding: Floats  # the most by which rounding the scores could have moved the gain


def standard_error(gains: Gains) -> Floats:
    """DeLong's standard error of each gain. It is NaN for a group with one row of a class.

    Args:
        gains: The groups.

    >>> either = Bins(1, np.array([0]), np.array([51.0]), np.array([0.1]), np.array([0.5]))
    >>> standard_error(Gains(np.array([0.1]), either, either, np.zeros(1))).round(6).tolist()
    [0.1]
    """
    variance = np.zeros(len(gains.gain))
    for bins in (gains.negatives, gains.positives):
        rows, _, spread = bins.moments()
        variance += spread**2 / np.where(rows > 1, rows - 1, np.nan)
    return np.sqrt(variance)


def delong_bounds(gains: Gains, *, required: float, level: Level, upper_level: float) -> Bounds:
    """The textbook bounds, which take the gain to be normal. They are widened for rounding.

    Args:
        gains: The groups, each with a positive standard error.
        required: The gain that a group must exceed.
        level: The chance that a lower bound may lie above the true gain.
        upper_level: The chance that an upper bound may lie below the true gain.

    >>> either = Bins(1, np.array([0]), np.array([51.0]), np.array([0.1]), np.array([0.5]))
    >>> group = Gains(np.array([0.1]), either, either, np.zeros(1))
    >>> delong_bounds(group, required=0, level=0.05, upper_level=0.05).lower.round(4).tolist()
    [-0.0645]
    """
    error = standard_error(gains)
    least, most = gains.gain - gains.rounding, gains.gain + gains.rounding
    p_value = special.ndtr((required - least) / error)
    falls_short = special.ndtr((most - required) / error) < upper_level
    lower = np.maximum(least + error * special.ndtri(level), -1)
    upper = np.minimum(most - error * special.ndtri(upper_level), 1)
    return Bounds(
        on_tested_side(lower, p_value < level, required),
        -on_tested_side(-upper, falls_short, -required),
        p_value,
    )


def dirichlet_bounds(gains: Gains, *, required: float, level: Level, upper_level: float) -> Bounds:
    """Bounds from each class's Dirichlet bound, whose distances from the gain add in squares.

    They are widened for rounding. Unlike DeLong's, they allow for badly ranked people whom a small
    sample has missed.

    Args:
        gains: The groups.
        required: The gain that a group must exceed.
        level: The chance that a lower bound may lie above the true gain.
        upper_level: The chance that an upper bound may lie below the true gain.

    Where two models rank 1,000 rows of each class alike, each class's bound is −0.003:

    >>> either = Bins(1, np.array([0]), np.array([1000.0]), np.zeros(1), np.zeros(1))
    >>> group = Gains(np.zeros(1), either, either, np.zeros(1))
    >>> dirichlet_bounds(group, required=0, level=0.05, upper_level=0.05).lower.round(3).tolist()
    [-0.004]
    """
    mirrored = Gains(
        -gains.gain, gains.negatives.negated(), gains.positives.negated(), gains.rounding
    )
    lower, upper = _lower(gains, level), -_lower(mirrored, upper_level)
    p_value = _p_value(gains, required)
    return Bounds(on_tested_side(lower, p_value < level, required), upper + 0.0, p_value)


def _lower(gains: Gains, level: Level) -> Floats:
    """Each group's lower bound.

    Args:
        gains: The groups.
        level: The level of each class's own bound.
    """
    squares, levels = np.zeros(len(gains.gain)), np.broadcast_to(level, len(gains.gain))
    for bins in (gains.negatives, gains.positives):
        for block, samples in dirichlet.in_blocks(bins, 1):
            bound = samples.quantile(levels[block])
            squares[block] += np.maximum(gains.gain[block] - bound, 0) ** 2
    return np.maximum(gains.gain - gains.rounding - np.sqrt(squares), -1)


def _p_value(gains: Gains, required: float) -> Floats:
    """The smallest level up to 0.5 at which the lower bound exceeds `required`, or else 1.

    At that level the two classes' distances lie on a circle, whose radius is the room between the
    gain and `required`. So the search is for the angle at which both classes have one level.

    Args:
        gains: The groups.
        required: The gain that a group must exceed.
    """
    p_value = np.ones(len(gains.gain))
    hopeful = np.flatnonzero(gains.gain - gains.rounding > required)
    both = Bins.interleaved(gains.negatives.of(hopeful), gains.positives.of(hopeful))
    for block, samples in dirichlet.in_blocks(both, 1, together=2):
        at = hopeful[block.start // 2 : block.stop // 2]
        room = gains.gain[at] - gains.rounding[at] - required
        p_value[at] = _common_level(samples, gains.gain[at], room)
    return np.where(p_value > 0.5, 1.0, p_value)


def _common_level(samples: dirichlet.Samples, gain: Floats, room: Floats) -> Floats:
    """The level at which the two classes' distances from the gain add up to `room`, in squares.

    Args:
        samples: Each group's negatives, and then its positives.
        gain: Each group's gain.
        room: Each group's distance to cover, which is positive.
    """
    scores = np.empty((len(gain), 2))

    def difference(groups: Indices, turn: Floats) -> tuple[Floats, Floats]:
        """The negatives' normal score less the positives', and its slope.

        Args:
            groups: The positions of the groups to evaluate.
            turn: From −1, which gives the negatives all of the room, to 1 for the positives.
        """
        angle = (turn + 1) * np.pi / 4
        distance = room[groups, None] * np.column_stack([np.cos(angle), np.sin(angle)])
        classes = np.column_stack([2 * groups, 2 * groups + 1]).ravel()
        score, slope = samples.score(classes, (gain[groups, None] - distance).ravel())
        scores[groups] = score.reshape(-1, 2)
        rise = (slope.reshape(-1, 2) * distance[:, ::-1]).sum(axis=1) * np.pi / 4
        return score[0::2] - score[1::2], rise

    zero = np.zeros(len(gain))
    solve(
        difference, np.arange(len(gain)), zero.copy(), zero, (zero - EDGE, zero + EDGE), zero + 1e-7
    )
    return np.asarray(special.ndtr(scores.max(axis=1)))


def rows_needed(
    gains: Gains, *, required: float, level: Level, miss: float, textbook: bool
) -> Floats:
    """The rows that each group needs, if its placements and its share of positives are true.

    Args:
        gains: The groups.
        required: The gain that a group must exceed.
        level: The test's chance of passing a group that gains no more than `required`.
        miss: The accepted chance of not passing, which is 1 minus the power.
        textbook: Whether the test is DeLong's.

    >>> either = Bins(1, np.array([0]), np.array([50.0]), np.array([0.1]), np.array([0.5]))
    >>> group = Gains(np.array([0.1]), either, either, np.zeros(1))
    >>> rows_needed(group, required=0, level=0.05, miss=0.2, textbook=True).tolist()
    [619.0]
    """
    classes = gains.negatives, gains.positives
    moments = [bins.moments() for bins in classes]
    now = sum(rows for rows, _, _ in moments)
    deviation = np.sqrt(sum(spread**2 * now / rows for rows, _, spread in moments))

    def enough(rows: Floats) -> Flags:
        """Whether a sample whose gain lies at the quantile `miss` passes.

        Args:
            rows: Each group's size.
        """
        error = deviation / np.sqrt(rows)
        if textbook:
            lower = gains.gain - gains.rounding + special.ndtri(level) * error
        else:
            negatives, positives = (bins.scaled(rows / now) for bins in classes)
            lower = _lower(Gains(gains.gain, negatives, positives, gains.rounding), level)
        return np.asarray(lower + special.ndtri(miss) * error > required)

    return smallest_size(enough, len(gains.gain))
