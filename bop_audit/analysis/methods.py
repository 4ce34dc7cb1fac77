"""The ways to bound groups' gains. Each takes one form of a metric's observations."""

from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar, Protocol, assert_never

import numpy as np

from bop_audit.arrays import Counts, Floats, Indices, distinct
from bop_audit.metrics.observations import Disagreements, Observed, RealGains
from bop_audit.schemas.result_benefit import MethodName
from bop_audit.stats import melded, paired_t, planner
from bop_audit.stats.bounds import Bounds

POWER = 0.8


class Obstacle(IntEnum):
    """Why a group has no bounds."""

    NONE = 0
    NO_ROWS = 1
    FEW_ROWS = 2
    RARE_CLASS = 3
    NO_VARIANCE = 4
    OVERFLOW = 5


OBSTACLES = {
    Obstacle.NO_ROWS: "it has no row that the metric uses",
    Obstacle.FEW_ROWS: f"it has fewer than {paired_t.MIN_ROWS} rows",
    Obstacle.RARE_CLASS: (
        f"it has fewer than {paired_t.MIN_ROWS_OF_A_CLASS} rows of one of the two classes"
    ),
    Obstacle.NO_VARIANCE: "the difference between the two losses is the same on every row",
    Obstacle.OVERFLOW: "its losses are too large to compute with",
}


class Method(Protocol):
    """A way to bound gains, together with the observations that it is applied to."""

    name: ClassVar[MethodName]

    @property
    def observed(self) -> Observed: ...

    def obstacles(self) -> Counts:
        """An `Obstacle` for each group."""

    def bounds(self, at: Indices, *, required: float, level: float, upper_level: float) -> Bounds:
        """Bounds for the groups at these positions, none of which has an obstacle."""

    def rows_needed(self, at: Indices, *, required: float, level: float) -> Floats:
        """The size at which each of these groups would pass with a chance of `POWER`."""


def method_for(observed: Observed) -> Method:
    match observed.sample:
        case Disagreements() as counts:
            return Melded(observed, counts)
        case RealGains() as gains:
            return Student(observed, gains)
        case other:
            assert_never(other)


@dataclass(frozen=True)
class Melded:
    name: ClassVar[MethodName] = "melded"
    observed: Observed
    counts: Disagreements

    def obstacles(self) -> Counts:
        return np.where(self.observed.rows == 0, Obstacle.NO_ROWS, Obstacle.NONE)

    def _at(self, at: Indices) -> tuple[Counts, Counts, Counts]:
        return self.counts.helped[at], self.counts.hurt[at], self.observed.rows[at]

    def bounds(self, at: Indices, *, required: float, level: float, upper_level: float) -> Bounds:
        return melded.bounds(*self._at(at), required=required, level=level, upper_level=upper_level)

    def rows_needed(self, at: Indices, *, required: float, level: float) -> Floats:
        helped, hurt, rows = self._at(at)
        place, chosen = distinct([helped, hurt, rows])
        up, down = helped[chosen] / rows[chosen], hurt[chosen] / rows[chosen]
        needed = planner.approximate_rows(up, down, required=required, level=level, miss=1 - POWER)
        return needed[place]


@dataclass(frozen=True)
class Student:
    name: ClassVar[MethodName] = "paired_t"
    observed: Observed
    gains: RealGains

    def obstacles(self) -> Counts:
        seen, squares, rarer = self.observed, self.gains.squares, self.gains.rarer_label_rows
        means = np.array([seen.baseline_risk, seen.risk, seen.gain])
        # Differences that are equal on paper can still vary in their last binary digits.
        rounding = 1e-14 * np.abs(means).max(axis=0)
        spread = np.sqrt(np.maximum(squares, 0) / np.maximum(seen.rows, 1))
        found = {
            Obstacle.NO_ROWS: seen.rows == 0,
            Obstacle.FEW_ROWS: seen.rows < paired_t.MIN_ROWS,
            Obstacle.RARE_CLASS: (seen.rows if rarer is None else rarer)
            < paired_t.MIN_ROWS_OF_A_CLASS,
            Obstacle.OVERFLOW: ~(np.isfinite(means).all(axis=0) & np.isfinite(squares)),
            Obstacle.NO_VARIANCE: spread <= rounding,
        }
        return np.select(list(found.values()), list(found))

    def _at(self, at: Indices) -> tuple[Counts, Floats, Floats]:
        return self.observed.rows[at], self.observed.gain[at], self.gains.squares[at]

    def bounds(self, at: Indices, *, required: float, level: float, upper_level: float) -> Bounds:
        return paired_t.bounds(
            *self._at(at), required=required, level=level, upper_level=upper_level
        )

    def rows_needed(self, at: Indices, *, required: float, level: float) -> Floats:
        return paired_t.rows_needed(*self._at(at), required=required, level=level, power=POWER)
