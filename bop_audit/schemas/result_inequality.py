"""The sections of a result that describe one model at a time: entropy, parity, the trade-off."""

from typing import Annotated, Literal

from bop_audit.schemas.open_enums import OPEN_ENUM
from bop_audit.schemas.result_base import ModelRole, Section


class Interval(Section):
    """A two-sided percentile bootstrap interval, at the audit's confidence."""

    lower: float
    """The lower end."""
    upper: float
    """The upper end."""


class Entropy(Section):
    """Generalized entropy of people's benefits, for one model and one order. 0 is equality."""

    model: ModelRole
    """Whose predictions these are."""
    alpha: float
    """The order of the index."""
    mean_benefit: float
    """The mean benefit over all people."""
    total: float | None
    """The inequality among all people: `within` plus `between`."""
    within: float | None
    """The part that lies inside groups."""
    between: float | None
    """The part that comes from groups' mean benefits."""
    between_by_chance: float | None
    """The mean of `between` if people were dealt into these groups at random."""
    between_p_value: float | None
    """Against equal mean benefits. Null for one group, no inequality, or too few errors."""
    between_by_attribute: dict[str, float | None]
    """`between` for each attribute on its own."""
    total_interval: Interval | None
    """An interval for `total`. Null without a bootstrap, or where it would be unbounded."""
    change: float | None
    """On the personalized model's entry: its `total` minus the generic model's."""
    change_interval: Interval | None
    """A paired interval for `change`."""
    reason: str | None
    """Why `total`, `within` or `between` is null."""
    interval_reason: str | None = None
    """Why the intervals, `between_by_chance` and `between_p_value` are all null."""


class Parity(Section):
    """Gaps between groups' observed rates under one model. They carry no error control."""

    model: ModelRole
    """Whose predictions these are."""
    demographic_parity_difference: float | None
    """The highest selection rate minus the lowest."""
    demographic_parity_ratio: float | None
    """The lowest selection rate over the highest. Null if nobody is selected."""
    equal_opportunity_difference: float | None
    """The highest true positive rate minus the lowest."""
    equalized_odds_difference: float | None
    """The larger of the gaps in true and in false positive rate."""


class RuleFigures(Section):
    """How a threshold, or a mixture of thresholds, does on some rows."""

    error: float
    """The error rate."""
    total: float | None
    """Generalized entropy. Null where it is infinite or undefined."""
    between: float | None
    """Its between-group term."""


class ThresholdFigures(RuleFigures):
    """One rule, on the fitted rows."""

    threshold: float
    """The rule predicts the positive class for scores at or above this."""


class MixturePart(Section):
    """A rule in a mixture. One rule is drawn for the whole population."""

    threshold: float
    """The rule's threshold."""
    weight: float
    """The chance of drawing it."""


class BestThreshold(Section):
    """The single rule of least error that meets the cap."""

    threshold: float
    """The rule's threshold."""
    fit: RuleFigures
    """Its figures on the fitted rows."""
    holdout: RuleFigures | None
    """Its figures on the other rows. Null without a split."""


class Solution(Section):
    """The least error under one cap on generalized entropy."""

    gamma: float
    """The cap."""
    feasible: bool
    """Whether any rule meets it. If not, the other members are null."""
    mixture: list[MixturePart] | None
    """The best mixture, of one or two rules."""
    fit: RuleFigures | None
    """The mixture's figures on the fitted rows."""
    holdout: RuleFigures | None
    """The mixture's figures on the other rows. Null without a split."""
    best_threshold: BestThreshold | None
    """The best choice if only one threshold can be deployed."""


class Tradeoff(Section):
    """Error against generalized entropy, over thresholds on a score (FERM-GE)."""

    alpha: float
    """The order of the index."""
    rows_fit: int
    """The people in the fitted part."""
    rows_holdout: int
    """The people held out."""
    min_gamma: float | None
    """The tightest cap that can be met. Null if no rule has a finite index."""
    between_trend: Annotated[Literal["rises", "falls", "flat", "mixed"], OPEN_ENUM] | None
    """How the between-group term moves as the cap tightens. Null for under two feasible caps."""
    thresholds: list[ThresholdFigures]
    """The 201 rules, from 0 to 1 in steps of 0.005."""
    solutions: list[Solution]
    """One for each cap, in the order asked."""
