"""The personalized model against one baseline column, by resolved group. Groups can be merged."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, combinations
from math import prod

import numpy as np
import orjson

from bop_audit.arrays import Amounts, Codes, Counts, Flags, Floats, distinct, sum_by
from bop_audit.tally.coded import Coded
from bop_audit.tally.sections import Grid
from bop_audit.tally.shape import Thresholds

MAX_SLICES = 20_000
EACH_GROUP = "groups"  # the scope in which each group is ranked by itself


def scope_name(columns: tuple[str, ...]) -> str:
    """The scope in which people are ranked against those with their values in these columns."""
    return orjson.dumps(columns).decode()


def slice_columns(
    values: Mapping[str, Coded], attributes: list[str]
) -> tuple[list[tuple[str, ...]], bool]:
    """Each column alone and each pair; and whether the pairs were too many, and are left out."""
    alone, pairs = (
        [each for each in combinations(values, size) if [*each] != attributes] for size in (1, 2)
    )
    sizes = (
        len(distinct([values[column].codes for column in each]).examples) for each in alone + pairs
    )
    too_many = bool(pairs) and any(total > MAX_SLICES for total in accumulate(sizes))
    return alone if too_many else alone + pairs, too_many


@dataclass(frozen=True)
class Regrouping:
    """Several ways to merge groups, whose results are listed one after the other."""

    indices: Sequence[Codes]  # for each way, the new number of every group
    size: int
    columns: Sequence[tuple[str, ...]]  # for each way, the attributes that still differ

    def table(self, by_group: Amounts) -> Amounts:
        """Add up an array whose first axis runs over the groups."""
        columns = np.ascontiguousarray(
            by_group.reshape(-1, prod(by_group.shape[1:])).T, dtype=float
        )
        sums = np.zeros((len(columns), self.size))
        for index in (each.astype(np.intp) for each in self.indices):
            sums += [sum_by(index, column, self.size) for column in columns]
        table = sums.T.reshape(self.size, *by_group.shape[1:])
        return table if by_group.dtype == float else table.astype(np.int64)


@dataclass(frozen=True)
class ClassCounts:
    """How the classes that two models predict compare with the labels, by group.

    With weights, or averaged rows, each entry is what its rows count for in an estimate.
    """

    # By group, whether the baseline is wrong, and whether the personalized model is.
    mistakes: Amounts
    # By group, label, the baseline's class and the personalized model's, where 1 is positive.
    # None unless there are two classes, and it is known which is positive.
    confusion: Amounts | None
    unweighted: Amounts | None = None  # `confusion` in people, where that has weights

    def regrouped(self, by: Regrouping) -> "ClassCounts":
        if self.confusion is None:
            return ClassCounts(by.table(self.mistakes), None)
        confusion = by.table(self.confusion)
        return ClassCounts(confusion[:, 0] + confusion[:, 1, ::-1, ::-1], confusion)


@dataclass(frozen=True)
class Losses:
    """Two real-valued losses on the same rows, or people."""

    cells: Grid  # a histogram of the gains, with the sums of a tally's section of losses
    is_binned: bool  # a tally file of version 1 has the sums, but not by bin
    # The people with each label, by group; None unless there are at most two label classes.
    by_label: Amounts | None
    # Whether the outcomes are 0 and 1, both occur, and both models give probabilities.
    are_probabilities: bool = False

    def regrouped(self, by: Regrouping) -> "Losses":
        by_label = None if self.by_label is None else by.table(self.by_label)
        return replace(self, cells=self.cells.regrouped(by.indices), by_label=by_label)


class ScoreCells(Grid):
    """Cells by class. The first key is the label, and the others are steps, bins or clusters."""

    @cached_property
    def positive(self) -> Flags:
        return np.asarray(self.keys[0] == 1)

    @property
    def steps(self) -> Counts:
        return self.keys[1:]


@dataclass(frozen=True)
class Ranks:
    """Two models' placements of the same people.

    Those of merged groups do not follow from their parts', so each scope has sums of its own.
    """

    rows: Counts
    scopes: Sequence[str | None]  # the last key of the cells is an index into these
    cells: ScoreCells  # a histogram of the changes in placement, with the sums of losses
    by_cluster: ScoreCells | None

    def within(self, scope: str, cells: ScoreCells) -> ScoreCells:
        number = self.scopes.index(scope) if scope in self.scopes else -1
        return cells.take(cells.keys[-1] == number)

    def regrouped(self, by: Regrouping) -> "Ranks":
        def chosen(cells: ScoreCells) -> ScoreCells:
            ways = zip(by.columns, by.indices, strict=True)
            found = ScoreCells.stacked(
                [self.within(scope_name(columns), cells).regrouped([to]) for columns, to in ways]
            )
            found.keys[-1] = 0
            return found

        by_cluster = self.by_cluster and chosen(self.by_cluster)
        rows = by.table(self.rows).astype(np.int64)
        return Ranks(rows, [EACH_GROUP], chosen(self.cells), by_cluster)


@dataclass(frozen=True)
class Design:
    """What was sampled. It covers the whole table, with any rows that are dropped or excluded."""

    units: int  # clusters; without any, rows or people
    strata: Counts | None = None  # each cluster's stratum


@dataclass(frozen=True)
class FollowUp:
    """What became of each group's people by the horizon."""

    by_status: Counts  # by group, and then by the key `status`
    pseudo_weight: Floats  # that of somebody who is followed to the horizon
    is_short: Flags  # nobody was, in the group or in one that it pools
    longest_horizon: float  # that every group was followed to

    @property
    def rows(self) -> Counts:
        return np.asarray(self.by_status.sum(axis=1))

    def regrouped(self, by: Regrouping) -> "FollowUp":
        heaviest = np.ones(by.size)
        for index in by.indices:
            np.maximum.at(heaviest, index, self.pseudo_weight)
        by_status = by.table(self.by_status).astype(np.int64)
        return FollowUp(
            by_status, heaviest, by.table(self.is_short.astype(np.int64)) > 0, self.longest_horizon
        )


@dataclass(frozen=True)
class Comparison:
    """In a one-model audit the baseline is the personalized model itself."""

    groups: int
    # For each pair of thresholds; under None where the columns hold classes already.
    predicted: dict[Thresholds | None, ClassCounts]
    # By a condition's `question`. A rate has none if all rows count alike.
    losses: dict[str, Losses] = field(default_factory=dict)
    ranks: Ranks | None = None
    design: Design | None = None  # None without weights and clusters
    by_cluster: dict[str, Grid] = field(default_factory=dict)  # sums of gains, by question
    # Where people were averaged: each over all of their rows, in whichever groups those lie.
    whole_people: "Comparison | None" = None
    follow_up: FollowUp | None = None

    @cached_property
    def everyone(self) -> "Comparison":
        """All rows as one group."""
        one = Regrouping([np.zeros(self.groups, dtype=np.int64)], 1, [()])
        return self.whole_people or self.regrouped(one)

    def only(
        self, question: str, thresholds: Thresholds | None, *, ranks: bool, classes: bool
    ) -> "Comparison":
        """Just what one metric needs, since the rest would be merged for nothing."""
        return replace(
            self,
            predicted={
                key: each if classes else ClassCounts(each.mistakes, None)
                for key, each in self.predicted.items()
                if key == thresholds
            },
            losses={key: each for key, each in self.losses.items() if key == question},
            ranks=self.ranks if ranks else None,
            by_cluster={key: each for key, each in self.by_cluster.items() if key == question},
        )

    def regrouped(self, by: Regrouping) -> "Comparison":
        return Comparison(
            by.size,
            {key: counts.regrouped(by) for key, counts in self.predicted.items()},
            {question: losses.regrouped(by) for question, losses in self.losses.items()},
            self.ranks and self.ranks.regrouped(by),
            self.design,
            {question: cells.regrouped(by.indices) for question, cells in self.by_cluster.items()},
            follow_up=self.follow_up and self.follow_up.regrouped(by),
        )
