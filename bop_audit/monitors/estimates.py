"""Each group's gain, bounds and finding, as a state gives them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bop_audit.arrays import Counts, Floats, Indices, or_null
from bop_audit.metrics.definition import Condition
from bop_audit.monitors.experiments import gain_bound
from bop_audit.monitors.state import State, Track, shares
from bop_audit.schemas.result_base import Verdict
from bop_audit.schemas.spec import Spec
from bop_audit.stats import sequential
from bop_audit.stats.bounds import error_level

# A finding's code is its index here, so the lowest code of several is the one that counts.
FINDINGS: tuple[Verdict | None, ...] = ("violated", "inconclusive", "certified", None)
Record = dict[str, Any]


@dataclass(frozen=True)
class Gains:
    """One condition, by group. A statistic that does not exist is NaN."""

    condition: Condition
    rows: Floats
    gain: Floats
    lower: Floats
    upper: Floats
    finding: Counts
    alarm_numbers: list[int]

    def record(self, at: int) -> Record:
        """With the members of `RunningGain`."""
        return {
            "rows": int(self.rows[at]),
            "gain": or_null(self.gain[at]),
            "lower": or_null(self.lower[at]),
            "upper": or_null(self.upper[at]),
            "finding": FINDINGS[self.finding[at]],
            "alarm_number": self.alarm_numbers[at] or None,
        }


@dataclass(frozen=True)
class Estimates:
    spec: Spec
    state: State
    gains: list[Gains]  # on the metric, and then on each guard

    @classmethod
    def of(cls, spec: Spec, state: State) -> "Estimates":
        level = error_level(spec.confidence)
        share = shares(state.first_numbers, state.judged, len(state.tracks))
        pairs = zip(spec.conditions, state.tracks, strict=True)
        levels = level * _lower_shares(spec, state), level * share
        return cls(spec, state, [_gains(*pair, *levels) for pair in pairs])

    def order(self) -> Indices:
        """By the worst finding on any condition, and then by gain from the lowest."""
        worst = np.min([each.finding for each in self.gains], axis=0)
        return np.lexsort((self.gains[0].gain, worst))

    def records(self, positions: Sequence[int] | None = None) -> Iterator[Record]:
        """Plain records with the members of `MonitorGroup`; by default all, in `order`."""
        own, *guards = self.gains
        attributes = self.spec.attributes
        for at in self.order().tolist() if positions is None else positions:
            yield {
                "group": dict(zip(attributes, self.state.groups[at], strict=True)),
                **own.record(at),
                "position": at,
                "first_number": self.state.first_numbers[at],
                "guards": [{"metric": g.condition.metric.name, **g.record(at)} for g in guards],
            }


def _lower_shares(spec: Spec, state: State) -> Floats:
    """As in an audit, allow for the worst groups having been left out after a look at the rows."""
    if not state.people:
        return np.ones(len(state.groups))
    people, left_out = np.maximum(state.people, 1), 0
    if "fallback_groups" not in spec.chosen_in_advance:
        left_out += int(np.dot(state.people, np.logical_not(state.judged)))
    if "exclude_groups" not in spec.chosen_in_advance:
        left_out += state.rows_excluded
    return np.asarray(people / (people + left_out))


def _gains(condition: Condition, track: Track, lower_level: Floats, upper_level: Floats) -> Gains:
    state, judged = track.arrays(), ~np.isnan(upper_level)
    terms: dict[str, Any] = {
        "required": condition.required_gain,
        "loss_bound": gain_bound(condition),
        "level": lower_level,
        "upper_level": np.where(judged, upper_level, lower_level),
    }
    found, bounds = sequential.findings(state, **terms), sequential.bounds(state.totals, **terms)
    bounded = judged & (state.totals.rows > 0)
    return Gains(
        condition,
        state.totals.rows,
        state.totals.mean_gain(),
        np.where(bounded, bounds.lower, np.nan),
        np.where(bounded, bounds.upper, np.nan),
        np.select([~judged, found.violated, found.certified], [3, 0, 2], 1),
        track.alarm_numbers,
    )
