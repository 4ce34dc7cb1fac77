"""A tally after cleaning: settled groups and classes, as arrays that the statistics can use."""

from dataclasses import dataclass

from bop_audit.arrays import Bins, Counts, Flags, Floats
from bop_audit.tally.shape import Thresholds

Group = tuple[str | None, ...]


@dataclass(frozen=True)
class Notice:
    """A warning for the audit's reader."""

    code: str
    detail: str


@dataclass(frozen=True)
class ClassCounts:
    """How the classes that two models predict compare with the labels, by group."""

    # By group, whether the baseline is wrong, and whether the personalized model is.
    mistakes: Counts
    # By group, label, the baseline's class and the personalized model's, where 1 is positive.
    # None unless there are two classes, and it is known which is positive.
    confusion: Counts | None


@dataclass(frozen=True)
class Losses:
    """Two real-valued losses on the same rows, by group. Means are 0 where there is no row."""

    rows: Counts
    baseline: Floats  # mean loss of the generic model, or of reporting another group
    personalized: Floats
    gain: Floats  # mean of baseline − personalized, taken row by row so that it keeps its digits
    squares: Floats  # centred sum of squares of that difference; exactly 0 where it is constant
    largest: float  # the largest gain or loss of any row; 0 if it is only rounding
    bins: Bins | None  # the gains' histogram, which a tally file of version 1 lacks
    # Rows of each group's rarer label; None unless there are at most two label classes.
    rarer_label_rows: Counts | None = None


@dataclass(frozen=True)
class ScoreCells:
    """Scores in steps: sorted arrays with an entry for each group, label and step that occur."""

    group: Counts
    positive: Flags  # the label
    steps: Counts  # by model and entry
    count: Counts
    sums: dict[str, Floats]  # about the scores in each cell


@dataclass(frozen=True)
class Ranks:
    """Two models' scores on the same rows, on grids in log-odds."""

    groups: int
    baseline: ScoreCells  # in fine steps, with the `lowest` and `highest` score in each
    personalized: ScoreCells
    joint: ScoreCells  # both together, in coarse steps


@dataclass(frozen=True)
class Comparison:
    """The personalized model against a baseline, by group. In a one-model audit they are equal."""

    # For each pair of thresholds; under None where the columns hold classes already.
    predicted: dict[Thresholds | None, ClassCounts]
    losses: dict[str, Losses]  # by metric
    ranks: Ranks | None = None


@dataclass(frozen=True)
class Misreport:
    """One envy column: its baseline is the prediction had everyone reported this group."""

    reported: Group
    comparison: Comparison


@dataclass(frozen=True)
class ScoreCounts:
    """Equal-length arrays with one entry for each combination that occurs, in sorted order."""

    group: Counts  # index into `groups`
    fit: Flags  # all true without a split
    positive: Flags  # the label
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
    calibration: dict[str, ScoreCells]  # by model, with the sum of the `score` in each step
    scores_are_probabilities: bool  # the audited models' columns hold numbers, all from 0 to 1
    digest: str
    notices: tuple[Notice, ...]
    doubts: tuple[Notice, ...]  # signs that the columns do not mean what the spec says
    method_version: int  # the rules by which it was cleaned, and is to be analysed
