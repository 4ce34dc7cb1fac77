"""A tally after cleaning: resolved groups and classes, as arrays that the statistics can use."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bop_audit.arrays import Amounts, Counts, Flags, Floats
from bop_audit.tally.coded import Coded
from bop_audit.tally.comparison import Comparison, ScoreCells

Group = tuple[str | None, ...]


@dataclass(frozen=True)
class Notice:
    """A warning for the audit's reader."""

    code: str
    detail: str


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
    people: Amounts
    mass: Amounts


@dataclass(frozen=True)
class Sampling:
    """How the rows stand for people, where they are not simply one independent person each."""

    lines: int | None = None  # the rows read, if each person's were averaged
    weight: Floats | None = None  # each group's sum of weights
    weight_squares: Floats | None = None
    clusters: int | None = None
    strata: int | None = None

    @property
    def is_plain(self) -> bool:
        return self.lines is None and self.weight is None and self.clusters is None


@dataclass(frozen=True)
class Slicing:
    """The judged groups, split further by `explore`. Every slice is a sum of such cells."""

    values: dict[str, Coded]  # for each column of `groups` and `explore`, its value in each cell
    models: Comparison
    without: dict[str, Comparison]  # by attribute
    people_span: bool  # some averaged person has rows in two cells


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
    classes: tuple[str, ...]  # empty for regression, `loss` and `score`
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
    mass_excluded: float = 0  # the people whom the excluded groups stand for
    sampling: Sampling = field(default_factory=Sampling)
    fallback: Flags | None = None  # the groups that keep the generic model, if there are any
    mass_dropped: Floats | float = 0.0  # how many people each group's dropped rows stand for
    slicing: Slicing | None = None  # None unless two models are compared
    # Where labels are amounts, by model: each group's people, their mass, and its two totals.
    totals: dict[str, Floats] = field(default_factory=dict)

    @property
    def mass(self) -> Amounts:
        """How many people each group stands for."""
        return self.rows if self.sampling.weight is None else self.sampling.weight

    @cached_property
    def judged(self) -> Flags:
        """The groups that the verdict is about."""
        return np.ones(len(self.groups), dtype=bool) if self.fallback is None else ~self.fallback
