"""Bounds on groups' gains, and the findings that follow from them."""

from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from bop_audit.arrays import Flags, Floats

Level = float | Floats  # an error level: one for all groups, or one for each


@dataclass(frozen=True)
class Bounds:
    """Each group's bounds on its gain, and its p-value against the required gain.

    A group is certified exactly where `lower > required`, and violated where `upper < required`.
    """

    lower: Floats
    upper: Floats
    p_value: Floats


def error_level(confidence: float) -> float:
    """1 − confidence, worked out in decimal.

    In binary, 1 − 0.9 is slightly less than 0.1, which would misjudge a p-value of exactly 0.1.

    Args:
        confidence: The confidence as the user typed it, between 0 and 1.

    >>> 1 - 0.9, error_level(0.9)
    (0.09999999999999998, 0.1)
    """
    return float(1 - Decimal(repr(float(confidence))))


def on_tested_side(lower: Floats, passed: Flags, required: float) -> Floats:
    """Make lower bounds agree with their tests.

    The test decides the finding. A bound that rounding left on the wrong side of the required gain
    is moved to the nearest number on the right side.

    Args:
        lower: Each group's lower bound.
        passed: Whether each group's test showed a gain above `required`.
        required: The gain that a group must exceed.

    The second group failed its test, so its bound may not exceed the required gain:

    >>> on_tested_side(np.array([0.03, 1e-17]), np.array([True, False]), 0.0).tolist()
    [0.03, 0.0]
    """
    just_above = np.maximum(lower, np.nextafter(required, np.inf))
    return np.where(passed, just_above, np.minimum(lower, required))
