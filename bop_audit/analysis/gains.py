"""Each group's gain on one metric, and the bounds, findings and verdict that follow."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bop_audit.analysis.methods import methods_for
from bop_audit.analysis.row_methods import AucMethod, Method
from bop_audit.analysis.survey_methods import Clustered
from bop_audit.arrays import Counts, Flags, Floats, Indices, ratio
from bop_audit.metrics.definition import Condition, Metric
from bop_audit.metrics.observations import Disagreements, Observed
from bop_audit.metrics.obstacles import Obstacle
from bop_audit.schemas.result_base import GroupName, Verdict
from bop_audit.schemas.result_benefit import FindingCounts
from bop_audit.schemas.spec import Spec
from bop_audit.stats import clusters, melded, planner
from bop_audit.tally.cleaned import CleanTally
from bop_audit.tally.shape import CENSORED


@dataclass(frozen=True)
class Assessment:
    """Observed gains held against a required gain. A value that does not exist is NaN."""

    condition: Condition
    method: Method
    level: float
    lower_levels: Floats  # of each lower bound: `level`, or less if groups were left out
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
    def judged_rows(self) -> int:
        return int(self.observed.rows[self.judged].sum())

    @property
    def covered_cluster_share(self) -> float | None:
        if not (isinstance(self.method, Clustered) and self.bounded.any()):
            return None
        fewest = self.method.clusters.effective[self.bounded].min()
        return clusters.covered_share(fewest, self.level)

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
        level = self.lower_levels[at]
        needed[at] = self.method.rows_needed(at, required=self.required, level=level)
        if seen.follow_up and self.method.name == "dirichlet":  # it counted the uncensored
            censored = seen.follow_up.by_status[:, CENSORED]
            needed = np.ceil(needed / (1 - ratio(censored, seen.follow_up.rows)))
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


def assess(
    condition: Condition,
    method: Method,
    *,
    level: float,
    family: float,
    judged: Flags | bool = True,
    lower_levels: Floats | None = None,
) -> Assessment:
    """`family` counts the bounded groups that could each fail the model, these among them."""
    obstacle = method.obstacles()
    if follow_up := method.observed.follow_up:
        obstacle = np.where(follow_up.is_short, Obstacle.SHORT_FOLLOW_UP, obstacle)
    obstacle = np.where(judged, obstacle, Obstacle.FALLBACK)
    levels = np.full(len(obstacle), level) if lower_levels is None else lower_levels
    at = np.flatnonzero(obstacle == Obstacle.NONE)
    found = method.bounds(
        at, required=condition.required_gain, level=levels[at], upper_level=level / (family or 1)
    )
    lower, upper, p_value = np.full((3, len(obstacle)), np.nan)
    lower[at], upper[at], p_value[at] = found.lower, found.upper, found.p_value
    if isinstance(method, Clustered):  # this cause comes first, since no promise would help
        obstacle = np.where(method.too_few(levels) & judged, Obstacle.FEW_CLUSTERS, obstacle)
    return Assessment(condition, method, level, levels, obstacle, lower, upper, p_value, p_value)


def reassess(found: Assessment, method: Method) -> Assessment:
    """The same lower bounds by another method. Its upper bounds are not corrected."""
    return assess(
        found.condition,
        method,
        level=found.level,
        family=1,
        judged=found.judged,
        lower_levels=found.lower_levels,
    )


def verdict_methods(tally: CleanTally, spec: Spec) -> list[Method]:
    """How the metric is bounded, and then each guard."""
    assert tally.models is not None
    observed = [condition.observe(tally.models) for condition in spec.conditions]
    return [
        methods_for(seen, condition, int(seen.rows[tally.judged].sum()))[0]
        for seen, condition in zip(observed, spec.conditions, strict=True)
    ]


def assess_together(tally: CleanTally, spec: Spec, level: float) -> list[Assessment]:
    """Assess a metric and its guards, which share one chance of a false `violated`."""
    judged, methods = tally.judged, verdict_methods(tally, spec)
    family = sum(int(((method.obstacles() == Obstacle.NONE) & judged).sum()) for method in methods)
    # Whoever leaves out the groups that look worst has picked the luckiest. This is the last step
    # of Hochberg's procedure, weighted by size, which allows for that.
    mass = tally.mass.astype(float)
    levels = level * np.where(mass > 0, ratio(mass, mass + left_out_mass(tally, spec)), 1)
    each = [
        assess(condition, method, level=level, family=family, judged=judged, lower_levels=levels)
        for condition, method in zip(spec.conditions, methods, strict=True)
    ]
    # A rollout group by group must not reach a group that fails a guard.
    joint = np.max([assessment.p_value for assessment in each], axis=0)
    return [replace(found, joint_p_value=joint, doubted=is_doubted(tally, spec)) for found in each]


def left_out_mass(tally: CleanTally, spec: Spec) -> float:
    """The people in groups that may have been left out for their results on these rows."""
    masses = {
        "exclude_groups": tally.mass_excluded,
        "fallback_groups": float(tally.mass[~tally.judged].sum()),
    }
    return sum(mass for name, mass in masses.items() if name not in spec.chosen_in_advance)


def joint_verdict(assessments: list[Assessment]) -> Verdict:
    verdicts = {assessment.verdict for assessment in assessments}
    if "violated" in verdicts:
        return "violated"
    return "certified" if verdicts == {"certified"} else "inconclusive"


def harmed(seen: Observed, rate: Condition, level: float) -> Indices:
    """Groups that would be `violated` on this rate alone at a required gain of 0, worst first."""
    family = max(int(np.count_nonzero(seen.rows)), 1)
    if isinstance(seen.sample, Disagreements) and seen.survey is None:
        helped, hurt = seen.sample.helped, seen.sample.hurt
        at = np.flatnonzero(hurt > helped)
        at = at[melded.mcnemar(hurt[at].astype(float), helped[at].astype(float)) < level / family]
    else:
        method = methods_for(seen, rate, int(seen.rows.sum()))[0]
        found = assess(rate, method, level=level, family=family, judged=seen.gain < 0)
        at = np.flatnonzero(found.violated)
    return at[np.argsort(seen.gain[at], kind="stable")]


def named(tally: CleanTally, spec: Spec, group: int) -> GroupName:
    return dict(zip(spec.attributes, tally.groups[group], strict=True))
