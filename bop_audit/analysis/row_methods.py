"""The ways to bound gains if rows are independent. Each takes one form of observations."""

from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar, Protocol

import numpy as np

from bop_audit.arrays import Amounts, Bins, Counts, Flags, Floats, Indices, distinct
from bop_audit.metrics.observations import (
    Disagreements,
    Observed,
    Placements,
    RealGains,
)
from bop_audit.schemas.result_benefit import MethodName
from bop_audit.stats import auc, dirichlet, dirichlet_planner, melded, paired_t, planner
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
    ONE_CLASS = 6
    NO_REACH = 7
    NO_FREEDOM = 8
    FALLBACK = 9


OBSTACLES = {
    Obstacle.NO_ROWS: "it has no row that the metric uses",
    Obstacle.FEW_ROWS: f"it has fewer than {paired_t.MIN_ROWS} rows",
    Obstacle.RARE_CLASS: (
        f"it has fewer than {paired_t.MIN_ROWS_OF_A_CLASS} rows of one of the two classes"
    ),
    Obstacle.NO_VARIANCE: "the difference between the two losses is the same on every row",
    Obstacle.OVERFLOW: "its losses are too large to compute with",
    Obstacle.ONE_CLASS: "it has no row of one of the two classes",
    Obstacle.NO_REACH: "the two losses are the same on every row of the audit",
    Obstacle.NO_FREEDOM: "its rows lie in only one cluster, or in only one of each stratum",
    Obstacle.FALLBACK: "it keeps the generic model, and so is not judged",
}


class Method(Protocol):
    """A way to bound gains, together with the observations that it is applied to."""

    name: ClassVar[MethodName]

    @property
    def observed(self) -> Observed: ...

    @property
    def guaranteed(self) -> bool:
        """Whether the bounds keep their level at any sample size, and for any distribution."""

    def obstacles(self) -> Counts:
        """An `Obstacle` for each group."""

    def bounds(self, at: Indices, *, required: float, level: float, upper_level: float) -> Bounds:
        """Bounds for the groups at these positions, none of which has an obstacle."""

    def rows_needed(self, at: Indices, *, required: float, level: float) -> Floats:
        """The size at which each of these groups would pass with a chance of `POWER`."""


def too_small(rows: Counts, rarer_label_rows: Amounts | None) -> dict[Obstacle, Flags]:
    """Without a guarantee, a small sample can look precise only for having missed large losses."""
    rarer = rows if rarer_label_rows is None else rarer_label_rows
    return {
        Obstacle.FEW_ROWS: rows < paired_t.MIN_ROWS,
        Obstacle.RARE_CLASS: rarer < paired_t.MIN_ROWS_OF_A_CLASS,
    }


def first_obstacle(rows: Counts, found: dict[Obstacle, Flags]) -> Counts:
    return np.select([rows == 0, *found.values()], [Obstacle.NO_ROWS, *found])


@dataclass(frozen=True)
class Melded:
    name: ClassVar[MethodName] = "melded"
    observed: Observed
    counts: Disagreements
    guaranteed: ClassVar[bool] = True

    def obstacles(self) -> Counts:
        return first_obstacle(self.observed.rows, {})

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
    guaranteed: ClassVar[bool] = False

    def obstacles(self) -> Counts:
        seen, squares, rarer = self.observed, self.gains.squares, self.gains.rarer_label_rows
        means = np.array([seen.baseline_risk, seen.risk, seen.gain])
        # Differences that are equal on paper can still vary in their last binary digits.
        rounding = 1e-14 * np.abs(means).max(axis=0)
        spread = np.sqrt(np.maximum(squares, 0) / np.maximum(seen.rows, 1))
        found = too_small(seen.rows, rarer) | {
            Obstacle.OVERFLOW: ~(np.isfinite(means).all(axis=0) & np.isfinite(squares)),
            Obstacle.NO_VARIANCE: spread <= rounding,
        }
        return first_obstacle(seen.rows, found)

    def _at(self, at: Indices) -> tuple[Counts, Floats, Floats]:
        return self.observed.rows[at], self.observed.gain[at], self.gains.squares[at]

    def bounds(self, at: Indices, *, required: float, level: float, upper_level: float) -> Bounds:
        return paired_t.bounds(
            *self._at(at), required=required, level=level, upper_level=upper_level
        )

    def rows_needed(self, at: Indices, *, required: float, level: float) -> Floats:
        return paired_t.rows_needed(*self._at(at), required=required, level=level, power=POWER)


@dataclass(frozen=True)
class Dirichlet:
    name: ClassVar[MethodName] = "dirichlet"
    observed: Observed
    gains: RealGains
    bins: Bins
    reach: float
    reach_is_known: bool  # in advance, and not read off the rows

    @property
    def guaranteed(self) -> bool:
        """With weights, a heavier row than any of these may have been missed."""
        return self.reach_is_known and self.bins.weight is None

    def obstacles(self) -> Counts:
        rows = self.observed.rows
        found = {Obstacle.NO_REACH: np.full(len(rows), self.reach == 0)}
        if not self.reach_is_known:
            found |= too_small(rows, self.gains.rarer_label_rows)
        return first_obstacle(rows, found)

    def bounds(self, at: Indices, *, required: float, level: float, upper_level: float) -> Bounds:
        return dirichlet.bounds(
            self.bins.of(at),
            self.reach or 1,
            required=required,
            level=level,
            upper_level=upper_level,
        )

    def rows_needed(self, at: Indices, *, required: float, level: float) -> Floats:
        return dirichlet_planner.rows_needed(
            self.bins.of(at), self.reach, required=required, level=level, miss=1 - POWER
        )


@dataclass(frozen=True)
class AucMethod:
    observed: Observed
    placements: Placements
    guaranteed: ClassVar[bool] = False

    def _at(self, at: Indices) -> auc.Gains:
        found = self.placements
        negatives, positives = found.negatives.of(at), found.positives.of(at)
        return auc.Gains(self.observed.gain[at], negatives, positives, found.rounding[at])

    def rarer_label_rows(self) -> Floats:
        found = self.placements
        return np.minimum(found.negatives.moments()[0], found.positives.moments()[0])

    def standard_error(self) -> Floats:
        return auc.standard_error(self._at(np.arange(len(self.observed.rows))))


@dataclass(frozen=True)
class AucDirichlet(AucMethod):
    name: ClassVar[MethodName] = "dirichlet"
    reach: ClassVar[float] = 1.0

    def obstacles(self) -> Counts:
        one_class = self.rarer_label_rows() == 0
        return first_obstacle(self.observed.rows, {Obstacle.ONE_CLASS: one_class})

    def bounds(self, at: Indices, *, required: float, level: float, upper_level: float) -> Bounds:
        return auc.dirichlet_bounds(
            self._at(at), required=required, level=level, upper_level=upper_level
        )

    def rows_needed(self, at: Indices, *, required: float, level: float) -> Floats:
        marks = {"required": required, "level": level, "miss": 1 - POWER}
        return auc.rows_needed(self._at(at), **marks, textbook=False)


@dataclass(frozen=True)
class DeLong(AucMethod):
    name: ClassVar[MethodName] = "delong"

    def obstacles(self) -> Counts:
        rows, rarer = self.observed.rows, self.rarer_label_rows()
        found = {Obstacle.ONE_CLASS: rarer == 0} | too_small(rows, rarer)
        return first_obstacle(rows, found | {Obstacle.NO_VARIANCE: self.standard_error() < 1e-14})

    def bounds(self, at: Indices, *, required: float, level: float, upper_level: float) -> Bounds:
        return auc.delong_bounds(
            self._at(at), required=required, level=level, upper_level=upper_level
        )

    def rows_needed(self, at: Indices, *, required: float, level: float) -> Floats:
        marks = {"required": required, "level": level, "miss": 1 - POWER}
        return auc.rows_needed(self._at(at), **marks, textbook=True)
