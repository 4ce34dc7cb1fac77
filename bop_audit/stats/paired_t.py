"""Student's t on per-row differences of a real-valued loss. Approximate unless they are normal."""

import numpy as np
from scipy import special

from bop_audit.arrays import Counts, Floats
from bop_audit.stats.bounds import Bounds, on_tested_side

MIN_ROWS = 30
# A loss on a rare class is ruled by a few rows, and a sample that lacks them looks precise.
MIN_ROWS_OF_A_CLASS = 10


def bounds(
    rows: Counts,
    gain: Floats,
    squares: Floats,
    *,
    required: float,
    level: float,
    upper_level: float,
) -> Bounds:
    """From each group's count, mean difference and (positive) centred sum of squares."""
    freedom = rows - 1.0
    error = np.sqrt(squares) / np.sqrt(freedom * rows)
    with np.errstate(over="ignore"):
        statistic = (gain - required) / error
    p_value = np.asarray(special.stdtr(freedom, -statistic))
    sizes, place = np.unique(freedom, return_inverse=True)
    lower = gain + error * special.stdtrit(sizes, level)[place]
    upper = gain - error * special.stdtrit(sizes, upper_level)[place]
    short = special.stdtr(freedom, statistic) < upper_level
    return Bounds(
        on_tested_side(lower, p_value < level, required),
        -on_tested_side(-upper, short, -required),
        p_value,
    )


def rows_needed(
    rows: Counts, gain: Floats, squares: Floats, *, required: float, level: float, power: float
) -> Floats:
    """The normal sample size, with Guenther's (1981) allowance for estimating the variance."""
    critical = -special.ndtri(level)
    with np.errstate(over="ignore"):
        noise = (np.sqrt(squares / (rows - 1)) / (gain - required)) ** 2
        needed: Floats = np.ceil(noise * (critical + special.ndtri(power)) ** 2 + critical**2 / 2)
    return needed
