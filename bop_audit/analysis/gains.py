"""Each group's gain on one metric, and the bounds, findings and verdict that follow."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bop_audit.schemas.result_base import Verdict
from bop_audit.schemas.result_benefit import FindingCounts
from bop_audit.schemas.spec import Metric
from bop_audit.stats import holm, melded, paired_t, planner
from bop_audit.stats.arrays import Counts, Flags, Floats, Indices, distinct, ratio
from bop_audit.tally.cleaned import Comparison, Moments

POWER = 0.8
# Why a group has no bounds, by the code in `Observed.obstacle`.
OBSTACLES = (
    None,
    "it has no row that the metric uses",
    f"it has fewer than {paired_t.MIN_ROWS} rows",
    f"it has fewer than {paired_t.MIN_ROWS_OF_A_CLASS} rows of one of the two classes",
    "the difference between the two losses is the same on every row",
    "its losses are too large to compute with",
)
NO_ROWS, FEW_ROWS, RARE_CLASS, NO_VARIANCE, OVERFLOW = range(1, 6)


@dataclass(frozen=True)
class Observed:
    """What the rows show, by group. A figure that does not exist is NaN."""

    metric: Metric
    rows: Counts
    baseline_risk: Floats
    risk: Floats
    gain: Floats
    obstacle: Counts
    disagreements: tuple[Counts, Counts] | None  # helped and hurt, for a 0/1 metric
    squares: Floats | None  # for a real-valued one

    @property
    def bounded(self) -> Flags:
        bounded: Flags = self.obstacle == 0
        return bounded


@dataclass(frozen=True)
class Assessment:
    """Observed gains held against a required gain."""

    observed: Observed
    required: float
    level: float
    lower: Floats
    upper: Floats
    p_value: Floats
    joint_p_value: Floats  # the largest of the group's p-values on the metric and every guard

    @cached_property
    def certified(self) -> Flags:
        return self.lower > self.required

    @cached_property
    def violated(self) -> Flags:
        return self.upper < self.required

    @cached_property
    def confirmed(self) -> Flags:
        return holm.rejections(self.joint_p_value, self.level)

    @cached_property
    def blocking(self) -> Indices:
        """Violated groups, then by lower bound; those without one come last."""
        order = np.lexsort((self.lower, ~self.violated))
        return order[~self.certified[order]]

    @property
    def verdict(self) -> Verdict:
        if self.violated.any():
            return "violated"
        return "certified" if len(self.lower) and self.certified.all() else "inconclusive"

    def findings(self, at: Indices) -> list[Verdict]:
        names: tuple[Verdict, ...] = ("inconclusive", "certified", "violated")
        return [names[code] for code in (self.certified[at] + 2 * self.violated[at]).tolist()]

    def finding_counts(self) -> FindingCounts:
        passed, failed = int(self.certified.sum()), int(self.violated.sum())
        rest = len(self.lower) - passed - failed
        return FindingCounts(certified=passed, violated=failed, inconclusive=rest)

    def smallest(self) -> tuple[float, float, float]:
        """The smallest gain, lower and upper bound. Only the lower needs every group's."""
        return (
            np.fmin.reduce(self.observed.gain, initial=np.nan),
            self.lower.min() if len(self.lower) else np.nan,
            np.fmin.reduce(self.upper, initial=np.nan),
        )

    @cached_property
    def rows_needed(self) -> Floats:
        seen = self.observed
        needed = np.full(len(seen.rows), np.nan)
        at = np.flatnonzero(seen.bounded & ~self.certified & (seen.gain > self.required))
        if not len(at):
            return needed
        rows = seen.rows[at]
        if seen.disagreements is not None:
            helped, hurt = (counts[at] for counts in seen.disagreements)
            chosen, place = distinct(helped, hurt, rows)
            up, down = helped[chosen] / rows[chosen], hurt[chosen] / rows[chosen]
            needed[at] = planner.approximate_rows(
                up, down, required=self.required, level=self.level, miss=1 - POWER
            )[place]
        elif seen.squares is not None:
            needed[at] = paired_t.rows_needed(
                rows,
                seen.gain[at],
                seen.squares[at],
                required=self.required,
                level=self.level,
                power=POWER,
            )
        # The present size has just fallen short, at these very rates.
        needed = np.maximum(needed, seen.rows + 1)
        return np.where(needed > planner.MAX_ROWS, np.nan, needed)


def observe(comparison: Comparison, metric: Metric) -> Observed:
    if metric not in ("error", "fpr", "fnr"):
        assert comparison.moments is not None
        return _observe_losses(comparison.moments, metric)
    if metric == "error":
        assert comparison.mistakes is not None
        mistakes = comparison.mistakes
    else:
        assert comparison.confusion is not None
        # Among negatives a positive prediction is the mistake; among positives, the reverse.
        table = comparison.confusion
        mistakes = table[:, 0] if metric == "fpr" else table[:, 1, ::-1, ::-1]
    (neither, hurt), (helped, both) = mistakes.transpose(1, 2, 0)
    rows = neither + hurt + helped + both
    baseline, risk, gain = ratio(np.array([helped + both, hurt + both, helped - hurt]), rows)
    obstacle = np.where(rows == 0, NO_ROWS, 0)
    return Observed(metric, rows, baseline, risk, gain, obstacle, (helped, hurt), None)


def _observe_losses(moments: Moments, metric: Metric) -> Observed:
    rows, rarer = moments.rows, moments.rarer_label_rows
    means = np.array([moments.baseline, moments.personalized, moments.gain])
    finite = np.isfinite(means)
    # Differences that are equal on paper can still vary in their last binary digits.
    rounding = 1e-14 * np.abs(means).max(axis=0)
    obstacles = {
        NO_ROWS: rows == 0,
        FEW_ROWS: rows < paired_t.MIN_ROWS,
        RARE_CLASS: (rows if rarer is None else rarer) < paired_t.MIN_ROWS_OF_A_CLASS,
        OVERFLOW: ~(finite.all(axis=0) & np.isfinite(moments.squares)),
        NO_VARIANCE: np.sqrt(np.maximum(moments.squares, 0) / np.maximum(rows, 1)) <= rounding,
    }
    obstacle = np.select(list(obstacles.values()), list(obstacles))
    baseline, risk, gain = np.where(finite & (rows > 0), means, np.nan)
    return Observed(metric, rows, baseline, risk, gain, obstacle, None, moments.squares)


def assess(seen: Observed, *, required: float, level: float, family: int) -> Assessment:
    """`family` counts the bounded groups that could each fail the model, these among them."""
    at = np.flatnonzero(seen.bounded)
    marks = {"required": required, "level": level, "upper_level": level / max(family, 1)}
    if seen.disagreements is not None:
        helped, hurt = seen.disagreements
        found = melded.bounds(helped[at], hurt[at], seen.rows[at], **marks)
    else:
        assert seen.squares is not None
        found = paired_t.bounds(seen.rows[at], seen.gain[at], seen.squares[at], **marks)
    lower, upper, p_value = np.full((3, len(seen.rows)), np.nan)
    lower[at], upper[at], p_value[at] = found.lower, found.upper, found.p_value
    return Assessment(seen, required, level, lower, upper, p_value, p_value)


def assess_together(conditions: list[tuple[Observed, float]], level: float) -> list[Assessment]:
    """Metrics with their required gains, sharing one chance of a false `violated`."""
    family = sum(int(seen.bounded.sum()) for seen, _ in conditions)
    each = [
        assess(seen, required=required + 0.0, level=level, family=family)
        for seen, required in conditions
    ]
    # A rollout group by group must not reach a group that fails a guard.
    joint = np.max([assessment.p_value for assessment in each], axis=0)
    return [replace(assessment, joint_p_value=joint) for assessment in each]


def joint_verdict(assessments: list[Assessment]) -> Verdict:
    verdicts = {assessment.verdict for assessment in assessments}
    if "violated" in verdicts:
        return "violated"
    return "certified" if verdicts == {"certified"} else "inconclusive"


def harmed(seen: Observed, level: float) -> Indices:
    """Groups that would be `violated` on this rate alone at a required gain of 0, worst first."""
    assert seen.disagreements is not None
    helped, hurt = seen.disagreements
    at = np.flatnonzero(hurt > helped)
    p_values = melded.mcnemar(hurt[at].astype(float), helped[at].astype(float))
    at = at[p_values < level / max(int(seen.bounded.sum()), 1)]
    return at[np.argsort(seen.gain[at], kind="stable")]
