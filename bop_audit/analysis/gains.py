"""Each group's gain on one metric, and the bounds, findings and verdict that follow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bop_audit.analysis.methods import AucMethod, Dirichlet, Method, Obstacle, methods_for
from bop_audit.arrays import Counts, Flags, Floats, Indices
from bop_audit.metrics.definition import Condition, Metric
from bop_audit.metrics.observations import Disagreements, Observed
from bop_audit.schemas.result_base import Verdict
from bop_audit.schemas.result_benefit import FindingCounts
from bop_audit.schemas.spec import Spec
from bop_audit.stats import holm, melded, planner
from bop_audit.tally.cleaned import CleanTally, Comparison


@dataclass(frozen=True)
class Assessment:
    """Observed gains held against a required gain. A figure that does not exist is NaN."""

    condition: Condition
    method: Method
    level: float
    obstacle: Counts
    lower: Floats
    upper: Floats
    p_value: Floats
    joint_p_value: Floats  # the largest of the group's p-values on the metric and every guard
    doubted: bool = False  # whether a doubt is open, so that nothing may pass

    @property
    def observed(self) -> Observed:
        return self.method.observed

    @property
    def metric(self) -> Metric:
        return self.condition.metric

    @property
    def required(self) -> float:
        return self.condition.required_gain

    @cached_property
    def bounded(self) -> Flags:
        return np.asarray(self.obstacle == Obstacle.NONE)

    @cached_property
    def certified(self) -> Flags:
        return self.lower > self.required

    @cached_property
    def violated(self) -> Flags:
        return self.upper < self.required

    @cached_property
    def confirmed(self) -> Flags:
        return holm.rejections(self.joint_p_value, self.level) & (not self.doubted)

    @cached_property
    def blocking(self) -> Indices:
        """Violated groups, then by lower bound; those without one come last."""
        order = np.lexsort((self.lower, ~self.violated))
        return order[~self.certified[order]]

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.certified & (not self.doubted), self.violated)

    def findings(self, at: Indices) -> list[Verdict]:
        names: tuple[Verdict, ...] = ("inconclusive", "certified", "violated")
        return [names[code] for code in (self.certified[at] + 2 * self.violated[at]).tolist()]

    def smallest(self) -> tuple[float, float, float]:
        return smallest(self.observed.gain, self.lower, self.upper)

    @cached_property
    def standard_error(self) -> Floats | None:
        return self.method.standard_error() if isinstance(self.method, AucMethod) else None

    @cached_property
    def rows_needed(self) -> Floats:
        seen = self.observed
        needed = np.full(len(seen.rows), np.nan)
        at = np.flatnonzero(self.bounded & ~self.certified & (seen.gain > self.required))
        if not len(at):
            return needed
        needed[at] = self.method.rows_needed(at, required=self.required, level=self.level)
        # The present size has just fallen short, at these very rates.
        needed = np.maximum(needed, seen.rows + 1)
        return np.where(needed > planner.MAX_ROWS, np.nan, needed)


def verdict_of(certified: Flags, violated: Flags) -> Verdict:
    if violated.any():
        return "violated"
    return "certified" if len(certified) and certified.all() else "inconclusive"


def count_findings(certified: Flags, violated: Flags) -> FindingCounts:
    passed, failed = int(certified.sum()), int(violated.sum())
    rest = len(certified) - passed - failed
    return FindingCounts(certified=passed, violated=failed, inconclusive=rest)


def smallest(gain: Floats, lower: Floats, upper: Floats) -> tuple[float, float, float]:
    """The smallest gain, lower and upper bound. Only the lower needs every group's."""
    return (
        np.fmin.reduce(gain, initial=np.nan),
        lower.min() if len(lower) else np.nan,
        np.fmin.reduce(upper, initial=np.nan),
    )


def is_doubted(tally: CleanTally, spec: Spec) -> bool:
    return any(doubt.code not in spec.accept_doubts for doubt in tally.doubts)


def conditions_of(tally: CleanTally, spec: Spec) -> list[Condition]:
    """Method version 1 had only the textbook bounds for real-valued losses."""
    if tally.method_version == 1:
        return [replace(condition, asymptotic=True) for condition in spec.conditions]
    return spec.conditions


def assess(condition: Condition, method: Method, *, level: float, family: int) -> Assessment:
    """`family` counts the bounded groups that could each fail the model, these among them."""
    obstacle = method.obstacles()
    at = np.flatnonzero(obstacle == Obstacle.NONE)
    found = method.bounds(
        at, required=condition.required_gain, level=level, upper_level=level / max(family, 1)
    )
    lower, upper, p_value = np.full((3, len(obstacle)), np.nan)
    lower[at], upper[at], p_value[at] = found.lower, found.upper, found.p_value
    return Assessment(condition, method, level, obstacle, lower, upper, p_value, p_value)


def assess_together(
    comparison: Comparison, conditions: Sequence[Condition], level: float
) -> list[Assessment]:
    """Assess a metric and its guards, which share one chance of a false `violated`."""
    methods = [methods_for(condition.observe(comparison), condition)[0] for condition in conditions]
    family = sum(int((method.obstacles() == Obstacle.NONE).sum()) for method in methods)
    each = [
        assess(condition, method, level=level, family=family)
        for condition, method in zip(conditions, methods, strict=True)
    ]
    # A rollout group by group must not reach a group that fails a guard.
    joint = np.max([assessment.p_value for assessment in each], axis=0)
    return [replace(assessment, joint_p_value=joint) for assessment in each]


def joint_verdict(assessments: list[Assessment]) -> Verdict:
    verdicts = {assessment.verdict for assessment in assessments}
    if "violated" in verdicts:
        return "violated"
    return "certified" if verdicts == {"certified"} else "inconclusive"


def blocked_only_by_reach(assessments: list[Assessment]) -> list[Assessment]:
    """The conditions that block a certificate, if each would pass with its reach from the rows."""
    blocking = [each for each in assessments if each.verdict != "certified"]
    for each in blocking:
        method = each.method
        if not (isinstance(method, Dirichlet) and 0 < method.gains.largest < method.reach):
            return []
        if not (each.bounded.all() and (each.observed.gain > each.required).all()):
            return []
        from_rows = replace(method, reach=method.gains.largest, guaranteed=False)
        if assess(each.condition, from_rows, level=each.level, family=1).verdict != "certified":
            return []
    return blocking


def harmed(seen: Observed, level: float) -> Indices:
    """Groups that would be `violated` on this rate alone at a required gain of 0, worst first."""
    assert isinstance(seen.sample, Disagreements)
    helped, hurt = seen.sample.helped, seen.sample.hurt
    at = np.flatnonzero(hurt > helped)
    p_values = melded.mcnemar(hurt[at].astype(float), helped[at].astype(float))
    at = at[p_values < level / max(int(np.count_nonzero(seen.rows)), 1)]
    return at[np.argsort(seen.gain[at], kind="stable")]
