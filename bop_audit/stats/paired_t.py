"""Student's t on per-row differences of a real-valued loss. Approximate unless they are normal."""

import numpy as np
from scipy import special

from bop_audit.arrays import Counts, Floats
from bop_audit.stats.bounds import Bounds, Level, on_tested_side

MIN_ROWS = 30
# A few rows of a rare class can carry most of a loss, and a sample that lacks them looks precise.
MIN_ROWS_OF_A_CLASS = 10


def bounds(
    rows: Counts,
    gain: Floats,
    squares: Floats,
    *,
    required: float,
    level: Level,
    upper_level: float,
) -> Bounds:
    """One-sided bounds on each group's gain, and its p-value against `required`.

    Args:
        rows: Each group's number of rows, at least 2.
        gain: Each group's mean of the generic model's loss less the personalized model's.
        squares: Each group's sum of squared deviations from that mean, which must be positive.
        required: The gain that a group must exceed.
        level: The chance that a lower bound may lie above the true gain.
        upper_level: The chance that an upper bound may lie below the true gain.

    A group of 100 gains 0.2 on average, with a standard deviation of 1:

    >>> group = np.array([100]), np.array([0.2]), np.array([99.0])
    >>> found = bounds(*group, required=0, level=0.05, upper_level=0.05)
    >>> np.concatenate([found.lower, found.upper, found.p_value]).round(3).tolist()
    [0.034, 0.366, 0.024]
    """
    standard_error = np.sqrt(squares) / np.sqrt((rows - 1.0) * rows)
    return from_error(
        (gain, gain),
        standard_error,
        rows - 1,
        required=required,
        level=level,
        upper_level=upper_level,
    )


def from_error(
    gains: tuple[Floats, Floats],
    standard_error: Floats,
    degrees_of_freedom: Counts,
    *,
    required: float,
    level: Level,
    upper_level: float,
) -> Bounds:
    """The same bounds, from a standard error that was found in any way.

    Args:
        gains: The least and the most that each observed gain can be, allowing for rounding.
        standard_error: Each gain's. It may be 0.
        degrees_of_freedom: Those of each standard error, at least 1.
        required, level, upper_level: As for `bounds`.

    >>> gain, marks = np.array([0.2]), {"required": 0, "level": 0.05, "upper_level": 0.05}
    >>> from_error((gain, gain), np.array([0.1]), np.array([5]), **marks).lower.round(3).tolist()
    [-0.002]
    """
    (least, most), positive_error = gains, np.maximum(standard_error, 1e-300)
    with np.errstate(over="ignore"):
        above, below = (least - required) / positive_error, (required - most) / positive_error
    p_value = np.asarray(special.stdtr(degrees_of_freedom, -above), dtype=float)
    lower = least + standard_error * special.stdtrit(degrees_of_freedom, level)
    upper = most - standard_error * special.stdtrit(degrees_of_freedom, upper_level)
    falls_short = special.stdtr(degrees_of_freedom, -below) < upper_level
    return Bounds(
        on_tested_side(lower, p_value < level, required),
        -on_tested_side(-upper, falls_short, -required),
        p_value,
    )


def rows_needed(
    rows: Counts, gain: Floats, squares: Floats, *, required: float, level: Level, power: float
) -> Floats:
    """The rows that each group needs to pass, if its observed gain and variance are the true ones.

    This is the normal sample size, with Guenther's (1981) allowance for estimating the variance.

    Args:
        rows: Each group's number of rows, at least 2.
        gain: Each group's mean of the generic model's loss less the personalized model's.
        squares: Each group's sum of squared deviations from that mean, which must be positive.
        required: The gain that a group must exceed.
        level: The test's chance of passing a group that gains no more than `required`.
        power: The wanted chance of passing.

    >>> group = np.array([100]), np.array([0.2]), np.array([99.0])
    >>> rows_needed(*group, required=0, level=0.05, power=0.8).tolist()
    [156.0]
    """
    critical = -special.ndtri(level)
    with np.errstate(over="ignore"):
        noise_to_signal = (np.sqrt(squares / (rows - 1)) / (gain - required)) ** 2
        needed: Floats = np.ceil(
            noise_to_signal * (critical + special.ndtri(power)) ** 2 + critical**2 / 2
        )
    return needed
