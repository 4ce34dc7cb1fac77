"""Who is ranked against whom, and where each person is placed among them.

A positive's placement is the share of the negatives that score below it, and a negative's the
share of the positives above it. Ties count half. In either class, the mean placement is the AUC.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from bop_audit.arrays import Amounts, Codes, Counts, Flags, Floats, distinct, sum_by
from bop_audit.tables.cleaning.groups import EXCLUDED
from bop_audit.tables.meanings import Rules
from bop_audit.tally.comparison import EACH_GROUP, scope_name, slice_columns

# Smaller changes of placement share its bin, or there would be more bins for more rows.
SMALLEST_BIN = 2.0**-12
# Equal weights, added up in another order, differ by less.
NOISE = 1e-13


@dataclass(frozen=True)
class Scope:
    """One way to divide people into units, each ranked by itself: groups, slices or the whole."""

    name: str
    unit: Counts  # for each group as spelled, or `EXCLUDED`

    @cached_property
    def first_group(self) -> Counts:
        """For each unit, the group as spelled under which the tally keeps its sums."""
        units, first = np.unique(self.unit, return_index=True)
        found = np.zeros(units.max(initial=0) + 1, dtype=np.int64)
        found[units[units != EXCLUDED]] = first[units != EXCLUDED]
        return found


def scopes_of(baseline: str, rules: Rules) -> list[Scope]:
    """Every scope in which the audit compares this column with the personalized model."""
    groups, shape, spec = rules.groups, rules.shape, rules.spec
    group = groups.index
    if baseline in shape.further_roles:
        group = np.where(groups.spelled_fallback, EXCLUDED, group)
    scopes = [Scope(EACH_GROUP, group), Scope(scope_name(()), np.minimum(group, 0))]
    values = dict(zip([*spec.attributes, *spec.explored], groups.cell_values, strict=True))
    sets: list[tuple[str, ...]] = [
        (name,) for name, role in shape.without_roles.items() if role == baseline and name in values
    ]
    if baseline == "generic":
        sets, _ = slice_columns(values, spec.attributes)
    for columns in sets:
        of_cell = distinct([values[column].codes for column in columns]).numbers
        scopes.append(Scope(scope_name(columns), np.append(of_cell, EXCLUDED)[groups.cell_index]))
    return scopes


class Placer:
    """Places people who come in rising order of their scores, at once or in several parts."""

    def __init__(self, unit: Codes, positive: Flags, mass: Amounts, units: int) -> None:
        """The arrays add up to the weight of each unit's negatives and positives."""
        self.totals = sum_by(2 * unit + positive, mass, 2 * units).reshape(units, 2).T
        self._passed = np.zeros((2, units))

    def place(self, unit: Codes, positive: Flags, mass: Amounts, score: Amounts) -> Floats:
        """Equal scores must be in one part. A unit that lacks the other class places all at 0.

        >>> people = np.zeros(4, dtype=int), np.array([False, True, False, True]), np.ones(4)
        >>> Placer(*people, units=1).place(*people, score=np.array([1, 2, 2, 3])).tolist()
        [1.0, 0.75, 0.75, 1.0]
        """
        if not len(unit):
            return np.zeros(0)
        # Sorting small integers takes one pass, and keeps each unit's scores in order.
        order = np.argsort(unit.astype(np.min_scalar_type(self.totals.shape[1])), kind="stable")
        unit, positive, mass, score = unit[order], positive[order], mass[order], score[order]
        # A tie is the people of one unit with one score.
        is_first = np.append(True, (unit[1:] != unit[:-1]) | (score[1:] != score[:-1]))
        tie, units = np.cumsum(is_first) - 1, unit[is_first]
        tied = [np.bincount(tie, mass * flags) for flags in (~positive, positive)]
        # A running sum for each unit, or a heavy unit would cost the next one its digits.
        ends = np.append(np.flatnonzero(units[1:] != units[:-1]) + 1, len(units))
        below = np.empty((2, len(units)))
        for start, end in pairwise([0, *ends.tolist()]):
            for kind, total in enumerate(self.totals[:, units[start]]):
                own = tied[kind][start:end]
                running = self._passed[kind, units[start]] + np.cumsum(own)
                self._passed[kind, units[start]] = running[-1]
                below[kind, start:end] = (running - own / 2) / total if total else kind
        placed = np.empty(len(order))
        placed[order] = np.where(positive, below[0][tie], 1 - below[1][tie])
        return placed
