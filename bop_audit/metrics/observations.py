"""What a metric finds in each group, in the forms that the bounding methods take."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from bop_audit.arrays import Amounts, Bins, Counts, Floats
from bop_audit.stats.clusters import Clusters
from bop_audit.stats.survey import effective_rows
from bop_audit.tally.comparison import FollowUp


@dataclass(frozen=True)
class Disagreements:
    """Every row gains 1, 0 or −1, so two counts say it all."""

    helped: Counts
    hurt: Counts


@dataclass(frozen=True)
class RealGains:
    """A row's gain may be any number."""

    # The centred sum of squares of the gains, each times its weight over the mean one.
    squares: Floats
    rarer_label_rows: Amounts | None  # None unless there are at most two label classes
    largest: float  # the largest gain or loss of any row in the audit
    bins: Bins
    is_binned: bool  # a tally file of version 1 has one bin for all gains
    implied_bound: float | None = None  # a loss bound that follows from the kind of the columns


@dataclass(frozen=True)
class Placements:
    """The gain is a difference of AUC. For each class, how much better each row is placed."""

    negatives: Bins
    positives: Bins
    rounding: Floats  # the most by which rounding the scores could have moved the gain


@dataclass(frozen=True)
class Arms:
    """An experiment's outcomes, as their distance from the worst one. Arrays run over the arms."""

    generic: Bins
    personalized: Bins
    span: float
    rows: Counts
    means: Floats  # of the outcomes themselves


Sample = Disagreements | RealGains | Placements | Arms


@dataclass(frozen=True)
class SurveyError:
    """The standard error of each gain, allowing for weights and clusters."""

    standard_error: Floats
    degrees_of_freedom: Counts
    clusters: Clusters | None = None


@dataclass(frozen=True)
class Observed:
    """What the rows show, by group. A figure that does not exist is NaN."""

    rows: Counts
    baseline_risk: Floats
    risk: Floats
    gain: Floats
    sample: Sample
    extra: dict[str, Floats] = field(default_factory=dict)  # by the metric's `extra_fields`
    # All rows as one group, where its figures are not the means of the groups' figures.
    pool: "Callable[[], Observed] | None" = None
    # The sums of the rows' weights and of their squares, if they have any.
    weights: tuple[Floats, Floats] | None = None
    survey: SurveyError | None = None
    follow_up: FollowUp | None = None

    def with_follow_up(self, follow_up: FollowUp, *, all_rows: bool) -> "Observed":
        """The censored are rows too, and nothing is known of a group whose follow-up is short."""

        def known(figure: Floats) -> Floats:
            return np.where(follow_up.is_short, np.nan, figure)

        return replace(
            self,
            rows=follow_up.rows if all_rows else self.rows,
            baseline_risk=known(self.baseline_risk),
            risk=known(self.risk),
            gain=known(self.gain),
            extra={name: known(figure) for name, figure in self.extra.items()},
            pool=None if follow_up.is_short.any() else self.pool,
            follow_up=follow_up,
        )

    @cached_property
    def pooled(self) -> "Observed | None":
        return self.pool() if self.pool else None

    @property
    def mass(self) -> Amounts:
        """What each group's rows count for in an estimate."""
        return self.rows if self.weights is None else self.weights[0]

    @cached_property
    def effective_rows(self) -> Floats | None:
        return None if self.weights is None else effective_rows(*self.weights)

    def overall(self, figure: str) -> float:
        """`baseline_risk`, `risk`, `gain` or an extra figure, for all rows together."""
        if self.follow_up is not None and self.follow_up.is_short.any():
            return math.nan
        if self.pooled is not None:
            return self.pooled.overall(figure)
        if not self.rows.any():
            return math.nan
        if figure == "gain" and isinstance(self.sample, Disagreements):
            return int(self.sample.helped.sum() - self.sample.hurt.sum()) / int(self.rows.sum())
        means = self.extra[figure] if figure in self.extra else getattr(self, figure)
        used = self.rows > 0
        return float((self.mass[used] / self.mass.sum() * means[used]).sum())
