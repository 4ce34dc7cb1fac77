"""A tally after cleaning: settled groups and classes, as arrays that the statistics can use."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.int64]
Floats = NDArray[np.float64]
Group = tuple[str | None, ...]

SCORE_STEPS = 200


@dataclass(frozen=True)
class Notice:
    """A warning for the audit's reader."""

    code: str
    detail: str


@dataclass(frozen=True)
class Moments:
    """Two real-valued losses on the same rows, by group. Means are 0 where there is no row."""

    rows: Counts
    baseline: Floats  # mean loss of the generic model, or of reporting another group
    personalized: Floats
    gain: Floats  # mean of baseline − personalized, taken row by row so that it keeps its digits
    squares: Floats  # centred sum of squares of that difference; exactly 0 where it is constant
    # Rows of each group's rarer label; None unless there are at most two label classes.
    rarer_label_rows: Counts | None = None


@dataclass(frozen=True)
class Comparison:
    """The personalized model against a baseline, by group. In a one-model audit they are equal."""

    # [group, baseline is wrong, personalized is wrong]; None unless classes are predicted.
    mistakes: Counts | None
    # [group, label, baseline, personalized], 1 = positive; None too without a positive class.
    confusion: Counts | None
    # None unless the metric is real-valued.
    moments: Moments | None


@dataclass(frozen=True)
class Misreport:
    """One envy column: its baseline is the prediction had everyone reported this group."""

    reported: Group
    comparison: Comparison


@dataclass(frozen=True)
class ScoreCounts:
    """Equal-length arrays with one entry for each combination that occurs, in sorted order."""

    group: Counts  # index into `groups`
    fit: NDArray[np.bool_]  # all true without a split
    positive: NDArray[np.bool_]  # the label
    step: Counts  # the largest i in 0..SCORE_STEPS with score >= i / SCORE_STEPS
    count: Counts


@dataclass(frozen=True)
class CleanTally:
    """Arrays run over `groups`: sorted by value (bins by range, null last), the excluded gone.

    A group has no rows if all were dropped, or if it was expected and absent.
    """

    groups: list[Group]
    rows: Counts
    rows_dropped: Counts
    rows_excluded: int
    groups_excluded: int
    # Combinations of the listed groups' values that are neither listed nor excluded.
    unobserved_groups: int
    classes: tuple[str, ...]  # empty for regression and for `loss`
    positive_label: str | None  # None unless there are at most two classes and it is known
    favorable_is_positive: bool
    models: Comparison | None  # None for a trade-off alone
    misreports: tuple[Misreport, ...]
    scores: ScoreCounts | None
    digest: str
    notices: tuple[Notice, ...]
