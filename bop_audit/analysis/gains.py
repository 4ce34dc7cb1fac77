"""Each group's gain on one metric, and the bounds, findings and verdict that follow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bop_audit.analysis.methods import methods_for
from bop_audit.analysis.row_methods import AucMethod, Dirichlet, Method, Obstacle
from bop_audit.analysis.survey_methods import Clustered, for_independent_rows
from bop_audit.arrays import Counts, Flags, Floats, Indices
from bop_audit.metrics.definition import Condition, Metric
from bop_audit.metrics.observations import Disagreements, Observed
from bop_audit.schemas.result_base import Verdict
from bop_audit.schemas.result_benefit import FindingCounts
from bop_audit.schemas.spec import Spec
from bop_audit.stats import holm, melded, planner
from bop_audit.tally.cleaned import CleanTally
from bop_audit.tally.comparison import Comparison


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
    def judged(self) -> Flags:
        return np.asarray(self.obstacle != Obstacle.FALLBACK)

    @property
    def all_bounded(self) -> bool:
        return bool(self.bounded[self.judged].all())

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
        return order[(self.judged & ~self.certified)[order]]

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.certified[self.judged] & (not self.doubted), self.violated)

    def findings(self, at: Indices) -> list[Verdict | None]:
        names: tuple[Verdict | None, ...] = ("inconclusive", "certified", "violated", None)
        codes = self.certified[at] + 2 * self.violated[at] + 3 * ~self.judged[at]
        return [names[code] for code in codes.tolist()]

    def smallest(self) -> tuple[float, float, float]:
        judged = self.judged
        return smallest(self.observed.gain[judged], self.lower[judged], self.upper[judged])

    @property
    def least_certain(self) -> int:
        """The group with the lowest bound. NumPy's argmin stops at the first without one."""
        return int(np.where(self.judged, self.lower, np.inf).argmin())

    @cached_property
    def standard_error(self) -> Floats | None:
        if self.observed.survey is not None:
            return np.where(
                np.isnan(self.observed.gain), np.nan, self.observed.survey.standard_error
            )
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


def assess(
    condition: Condition,
    method: Method,
    *,
    level: float,
    family: float,
    judged: Flags | bool = True,
) -> Assessment:
    """`family` counts the bounded groups that could each fail the model, these among them."""
    obstacle = np.where(judged, method.obstacles(), Obstacle.FALLBACK)
    at = np.flatnonzero(obstacle == Obstacle.NONE)
    found = method.bounds(
        at, required=condition.required_gain, level=level, upper_level=level / (family or 1)
    )
    lower, upper, p_value = np.full((3, len(obstacle)), np.nan)
    lower[at], upper[at], p_value[at] = found.lower, found.upper, found.p_value
    return Assessment(condition, method, level, obstacle, lower, upper, p_value, p_value)


def assess_together(
    comparison: Comparison,
    conditions: Sequence[Condition],
    level: float,
    judged: Flags | bool = True,
) -> list[Assessment]:
    """Assess a metric and its guards, which share one chance of a false `violated`."""
    methods = [methods_for(condition.observe(comparison), condition)[0] for condition in conditions]
    family = sum(int(((method.obstacles() == Obstacle.NONE) & judged).sum()) for method in methods)
    each = [
        assess(condition, method, level=level, family=family, judged=judged)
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
        method = for_independent_rows(each.method)
        if not (isinstance(method, Dirichlet) and 0 < method.gains.largest < method.reach):
            return []
        if not (each.all_bounded and each.smallest()[0] > each.required):
            return []
        from_rows: Method = replace(method, reach=method.gains.largest, reach_is_known=False)
        if isinstance(each.method, Clustered):
            from_rows = replace(each.method, independent=from_rows)
        again = assess(each.condition, from_rows, level=each.level, family=1, judged=each.judged)
        if again.verdict != "certified":
            return []
    return blocking


def harmed(seen: Observed, rate: Condition, level: float) -> Indices:
    """Groups that would be `violated` on this rate alone at a required gain of 0, worst first."""
    family = max(int(np.count_nonzero(seen.rows)), 1)
    if isinstance(seen.sample, Disagreements) and seen.survey is None:
        helped, hurt = seen.sample.helped, seen.sample.hurt
        at = np.flatnonzero(hurt > helped)
        at = at[melded.mcnemar(hurt[at].astype(float), helped[at].astype(float)) < level / family]
    else:
        method = methods_for(seen, rate)[0]
        found = assess(rate, method, level=level, family=family, judged=seen.gain < 0)
        at = np.flatnonzero(found.violated)
    return at[np.argsort(seen.gain[at], kind="stable")]
