"""Bounds on groups' gains, and the findings that follow from them."""

from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from bop_audit.arrays import Flags, Floats


@dataclass(frozen=True)
class Bounds:
    """By group. `lower > required` exactly where certified, `upper < required` where violated."""

    lower: Floats
    upper: Floats
    p_value: Floats


def error_level(confidence: float) -> float:
    """1 − confidence as typed: in binary, 1 − 0.9 falls short of a p-value of exactly 0.1."""
    return float(1 - Decimal(repr(float(confidence))))


def on_tested_side(lower: Floats, passed: Flags, required: float) -> Floats:
    """The test decides, so a bound that rounding left on the wrong side is moved to the edge."""
    above = np.maximum(lower, np.nextafter(required, np.inf))
    return np.where(passed, above, np.minimum(lower, required))
