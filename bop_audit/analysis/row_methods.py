"""The ways to bound gains if rows are independent. Each takes one form of observations."""

from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from bop_audit.arrays import Bins, Counts, Floats, Indices, distinct
from bop_audit.metrics.observations import (
    Arms,
    Disagreements,
    Observed,
    Placements,
    RealGains,
)
from bop_audit.metrics.obstacles import Obstacle, first_obstacle, too_small
from bop_audit.schemas.result_benefit import MethodName
from bop_audit.stats import auc, dirichlet, dirichlet_planner, melded, paired_t, planner, two_arms
from bop_audit.stats.bounds import Bounds

POWER = 0.8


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

    def bounds(self, at: Indices, *, required: float, level: Floats, upper_level: float) -> Bounds:
        """Bounds for the groups at these positions, each with its own lower level."""

    def rows_needed(self, at: Indices, *, required: float, level: Floats) -> Floats:
        """The size at which each of these groups would pass with a chance of `POWER`."""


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

    def bounds(self, at: Indices, *, required: float, level: Floats, upper_level: float) -> Bounds:
        return melded.bounds(*self._at(at), required=required, level=level, upper_level=upper_level)

    def rows_needed(self, at: Indices, *, required: float, level: Floats) -> Floats:
        helped, hurt, rows = self._at(at)
        number, chosen = distinct([helped, hurt, rows, np.unique(level, return_inverse=True)[1]])
        up, down = helped[chosen] / rows[chosen], hurt[chosen] / rows[chosen]
        return planner.approximate_rows(
            up, down, level=level[chosen], required=required, miss=1 - POWER
        )[number]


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

    def bounds(self, at: Indices, *, required: float, level: Floats, upper_level: float) -> Bounds:
        return paired_t.bounds(
            *self._at(at), required=required, level=level, upper_level=upper_level
        )

    def rows_needed(self, at: Indices, *, required: float, level: Floats) -> Floats:
        return paired_t.rows_needed(*self._at(at), required=required, level=level, power=POWER)


@dataclass(frozen=True)
class Dirichlet:
    name: ClassVar[MethodName] = "dirichlet"
    observed: Observed
    gains: RealGains
    bins: Bins  # with weights in units of the pseudo-observation's
    loss_bound: float
    loss_bound_is_known: bool  # in advance, and not estimated from the rows
    weight_is_known: bool
    lacking: Obstacle  # what keeps every group from having bounds

    @property
    def guaranteed(self) -> bool:
        return self.loss_bound_is_known and self.weight_is_known and self.gains.is_binned

    def obstacles(self) -> Counts:
        rows = self.observed.rows
        if self.lacking != Obstacle.NONE:
            return first_obstacle(rows, {self.lacking: rows > 0})
        found = {Obstacle.EQUAL_LOSSES: np.full(len(rows), self.loss_bound == 0)}
        if not self.loss_bound_is_known:
            found |= too_small(rows, self.gains.rarer_label_rows)
        return first_obstacle(rows, found)

    def bounds(self, at: Indices, *, required: float, level: Floats, upper_level: float) -> Bounds:
        return dirichlet.bounds(
            self.bins.of(at),
            self.loss_bound or 1,
            required=required,
            level=level,
            upper_level=upper_level,
        )

    def rows_needed(self, at: Indices, *, required: float, level: Floats) -> Floats:
        return dirichlet_planner.rows_needed(
            self.bins.of(at), self.loss_bound, required=required, level=level, miss=1 - POWER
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
    loss_bound: ClassVar[float] = 1.0
    lacking: Obstacle  # what keeps every group from having bounds

    def obstacles(self) -> Counts:
        one_class = self.rarer_label_rows() == 0
        found = {Obstacle.ONE_CLASS: one_class, self.lacking: ~one_class}
        return first_obstacle(self.observed.rows, found)

    def bounds(self, at: Indices, *, required: float, level: Floats, upper_level: float) -> Bounds:
        return auc.dirichlet_bounds(
            self._at(at), required=required, level=level, upper_level=upper_level
        )

    def rows_needed(self, at: Indices, *, required: float, level: Floats) -> Floats:
        return auc.rows_needed(
            self._at(at), required=required, level=level, miss=1 - POWER, textbook=False
        )


@dataclass(frozen=True)
class DeLong(AucMethod):
    name: ClassVar[MethodName] = "delong"

    def obstacles(self) -> Counts:
        rows, rarer = self.observed.rows, self.rarer_label_rows()
        found = {Obstacle.ONE_CLASS: rarer == 0} | too_small(rows, rarer)
        return first_obstacle(rows, found | {Obstacle.NO_VARIANCE: self.standard_error() < 1e-14})

    def bounds(self, at: Indices, *, required: float, level: Floats, upper_level: float) -> Bounds:
        return auc.delong_bounds(
            self._at(at), required=required, level=level, upper_level=upper_level
        )

    def rows_needed(self, at: Indices, *, required: float, level: Floats) -> Floats:
        return auc.rows_needed(
            self._at(at), required=required, level=level, miss=1 - POWER, textbook=True
        )


@dataclass(frozen=True)
class TwoArms:
    name: ClassVar[MethodName] = "two_arms"
    observed: Observed
    arms: Arms
    guaranteed: ClassVar[bool] = False  # it held wherever it was tried, but has no proof

    def obstacles(self) -> Counts:
        return first_obstacle(
            self.observed.rows, {Obstacle.ONE_ARM: self.arms.rows.min(axis=0) == 0}
        )

    def _at(self, at: Indices) -> tuple[Bins, Bins, float]:
        return self.arms.generic.of(at), self.arms.personalized.of(at), self.arms.span

    def bounds(self, at: Indices, *, required: float, level: Floats, upper_level: float) -> Bounds:
        return two_arms.bounds(
            *self._at(at), required=required, level=level, upper_level=upper_level
        )

    def rows_needed(self, at: Indices, *, required: float, level: Floats) -> Floats:
        growth = two_arms.growth_needed(*self._at(at), required=required, level=level, power=POWER)
        return np.ceil(growth * self.observed.rows[at])
