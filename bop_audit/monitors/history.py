"""Every group's estimates after one batch, in the form in which they are kept for the plots."""

import numpy as np
import zstandard

from bop_audit.arrays import Floats
from bop_audit.monitors.estimates import Estimates

_MOST_POINTS = 60
_MOST_ESTIMATES = 2**21  # so that a monitor of very many groups has fewer points


def pack(estimates: Estimates) -> bytes:
    table = np.array([[g.rows, g.gain, g.lower, g.upper] for g in estimates.gains], dtype="<f8")
    return zstandard.compress(table.tobytes(), 1)


def unpack(point: bytes, conditions: int) -> Floats:
    """By condition; then rows, gain, lower and upper; then the groups that had appeared."""
    return np.frombuffer(zstandard.decompress(point), dtype="<f8").reshape(conditions, 4, -1)


def numbers_to_plot(batches: int, series: int, alarm_number: int | None) -> list[int]:
    """A bounded number of batches, evenly spread, so that a report's cost does not grow.

    `series` is the number of groups times the number of conditions.

    >>> numbers_to_plot(4, 8, None), len(numbers_to_plot(10_000, 8, 77))
    ([1, 2, 3, 4], 61)
    """
    points = max(min(batches, _MOST_POINTS, _MOST_ESTIMATES // max(series, 1)), 2)
    spread = {-(-batches * step // points) for step in range(1, points + 1)}
    return sorted((spread | {alarm_number or 0}) - {0})
