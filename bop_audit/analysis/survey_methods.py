"""Bounds that rest on a survey's standard error, which allows for weights and clusters."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from bop_audit.analysis.row_methods import POWER, Method
from bop_audit.arrays import Amounts, Counts, Flags, Floats, Indices
from bop_audit.metrics.observations import Observed, Placements, SurveyError
from bop_audit.metrics.obstacles import Obstacle, first_obstacle, too_small
from bop_audit.schemas.result_benefit import MethodName
from bop_audit.stats import clusters, paired_t
from bop_audit.stats.bounds import Bounds
from bop_audit.stats.clusters import Clusters


@dataclass(frozen=True)
class SurveyT:
    name: ClassVar[MethodName] = "survey_t"
    observed: Observed
    error: SurveyError
    rarer_label_rows: Amounts | None
    loss_bound: float | None  # no true gain lies beyond it, so neither need a bound
    guaranteed: ClassVar[bool] = False

    def obstacles(self) -> Counts:
        seen = self.observed
        rounding = 1e-9 * np.abs(seen.gain) / np.sqrt(np.maximum(seen.rows, 1))
        found = {Obstacle.ONE_CLASS: np.isnan(seen.gain)}
        found |= too_small(seen.rows, self.rarer_label_rows)
        found[Obstacle.NO_FREEDOM] = self.error.degrees_of_freedom == 0
        found[Obstacle.NO_VARIANCE] = ~(self.error.standard_error > rounding)
        return first_obstacle(seen.rows, found)

    def gains(self, at: Indices) -> tuple[Floats, Floats]:
        gain, sample = self.observed.gain[at], self.observed.sample
        rounding = sample.rounding[at] if isinstance(sample, Placements) else 0
        return gain - rounding, gain + rounding

    def bounds(self, at: Indices, *, required: float, level: Floats, upper_level: float) -> Bounds:
        found = paired_t.from_error(
            self.gains(at),
            self.error.standard_error[at],
            self.error.degrees_of_freedom[at],
            required=required,
            level=level,
            upper_level=upper_level,
        )
        most = self.loss_bound or np.inf
        return Bounds(np.maximum(found.lower, -most), np.minimum(found.upper, most), found.p_value)

    def rows_needed(self, at: Indices, *, required: float, level: Floats) -> Floats:
        """With clusters, more rows means more clusters of the same sizes."""
        freedom, margin = self.error.degrees_of_freedom[at], self.gains(at)[0] - required
        width = special.stdtrit(freedom, POWER) - special.stdtrit(freedom, level)
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            growth = (width * self.error.standard_error[at] / margin) ** 2
        return np.where(margin > 0, np.ceil(self.observed.rows[at] * growth), np.inf)


@dataclass(frozen=True)
class Clustered:
    """The widest of three bounds: for independent rows, by Student, and for an unseen cluster."""

    name: ClassVar[MethodName] = "clustered"
    independent: Method  # treats the rows as independent
    student: SurveyT
    clusters: Clusters
    guaranteed: ClassVar[bool] = False

    @property
    def observed(self) -> Observed:
        return self.student.observed

    def obstacles(self) -> Counts:
        own = self.independent.obstacles()
        lacks_freedom = (own == Obstacle.NONE) & (self.student.error.degrees_of_freedom == 0)
        return np.where(lacks_freedom, Obstacle.NO_FREEDOM, own)

    def bounds(self, at: Indices, *, required: float, level: Floats, upper_level: float) -> Bounds:
        found = [
            method.bounds(at, required=required, level=level, upper_level=upper_level)
            for method in (self.independent, self.student)
        ]
        groups, gains = self.clusters.of(at), self.student.gains(at)
        found.append(
            clusters.bounds(groups, gains, required=required, level=level, upper_level=upper_level)
        )
        most = self.student.loss_bound or np.inf
        return Bounds(
            np.maximum(np.min([each.lower for each in found], axis=0), -most),
            np.minimum(np.max([each.upper for each in found], axis=0), most),
            np.max([each.p_value for each in found], axis=0),
        )

    def rows_needed(self, at: Indices, *, required: float, level: Floats) -> Floats:
        needed = [
            method.rows_needed(at, required=required, level=level)
            for method in (self.independent, self.student)
        ]
        groups, gain = self.clusters.of(at), self.student.gains(at)[0]
        growth = clusters.growth_needed(
            groups, gain, required=required, level=level, miss=1 - POWER
        )
        return np.asarray(np.max([*needed, np.ceil(growth * self.observed.rows[at])], axis=0))

    def too_few(self, level: Floats) -> Flags:
        """The groups that can have no bound at their level, whatever their rows show."""
        return (self.observed.rows > 0) & (
            clusters.UNHARMED_SHARE**self.clusters.effective >= level
        )


def for_independent_rows(method: Method) -> Method:
    return method.independent if isinstance(method, Clustered) else method
