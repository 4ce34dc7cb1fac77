"""Bounds that rest on a survey's standard error, which allows for weights and clusters."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy import special

from bop_audit.analysis.row_methods import POWER, Method, Obstacle, first_obstacle, too_small
from bop_audit.arrays import Amounts, Counts, Floats, Indices
from bop_audit.metrics.observations import Observed, Placements, SurveyError
from bop_audit.schemas.result_benefit import MethodName
from bop_audit.stats import paired_t
from bop_audit.stats.bounds import Bounds


@dataclass(frozen=True)
class SurveyT:
    name: ClassVar[MethodName] = "survey_t"
    observed: Observed
    error: SurveyError
    rarer_label_rows: Amounts | None
    reach: float | None  # no true gain lies beyond it, so neither need a bound
    guaranteed: ClassVar[bool] = False

    def obstacles(self) -> Counts:
        seen = self.observed
        rounding = 1e-9 * np.abs(seen.gain) / np.sqrt(np.maximum(seen.rows, 1))
        found = {Obstacle.ONE_CLASS: np.isnan(seen.gain)}
        found |= too_small(seen.rows, self.rarer_label_rows)
        found[Obstacle.NO_FREEDOM] = self.error.degrees_of_freedom == 0
        found[Obstacle.NO_VARIANCE] = ~(self.error.standard_error > rounding)
        return first_obstacle(seen.rows, found)

    def _gains(self, at: Indices) -> tuple[Floats, Floats]:
        gain, sample = self.observed.gain[at], self.observed.sample
        rounding = sample.rounding[at] if isinstance(sample, Placements) else 0
        return gain - rounding, gain + rounding

    def bounds(self, at: Indices, *, required: float, level: float, upper_level: float) -> Bounds:
        found = paired_t.from_error(
            self._gains(at),
            self.error.standard_error[at],
            self.error.degrees_of_freedom[at],
            required=required,
            level=level,
            upper_level=upper_level,
        )
        reach = self.reach or np.inf
        return Bounds(
            np.maximum(found.lower, -reach), np.minimum(found.upper, reach), found.p_value
        )

    def rows_needed(self, at: Indices, *, required: float, level: float) -> Floats:
        """With clusters, more rows means more clusters of the same sizes."""
        freedom, room = self.error.degrees_of_freedom[at], self._gains(at)[0] - required
        width = special.stdtrit(freedom, POWER) - special.stdtrit(freedom, level)
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            growth = (width * self.error.standard_error[at] / room) ** 2
        return np.where(room > 0, np.ceil(self.observed.rows[at] * growth), np.inf)


@dataclass(frozen=True)
class Clustered:
    """The wider of two bounds. A few clusters can seem to agree by chance, and rows cannot."""

    name: ClassVar[MethodName] = "clustered"
    independent: Method  # treats the rows as independent
    student: SurveyT
    guaranteed: ClassVar[bool] = False

    @property
    def observed(self) -> Observed:
        return self.student.observed

    def obstacles(self) -> Counts:
        own = self.independent.obstacles()
        lacks_freedom = (own == Obstacle.NONE) & (self.student.error.degrees_of_freedom == 0)
        return np.where(lacks_freedom, Obstacle.NO_FREEDOM, own)

    def bounds(self, at: Indices, *, required: float, level: float, upper_level: float) -> Bounds:
        first, second = (
            method.bounds(at, required=required, level=level, upper_level=upper_level)
            for method in (self.independent, self.student)
        )
        return Bounds(
            np.minimum(first.lower, second.lower),
            np.maximum(first.upper, second.upper),
            np.maximum(first.p_value, second.p_value),
        )

    def rows_needed(self, at: Indices, *, required: float, level: float) -> Floats:
        first, second = (
            method.rows_needed(at, required=required, level=level)
            for method in (self.independent, self.student)
        )
        return np.maximum(first, second)


def for_independent_rows(method: Method) -> Method:
    return method.independent if isinstance(method, Clustered) else method
