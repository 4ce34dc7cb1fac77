"""What doubts are read from: a few statistics of each column, over all groups."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import cast

from bop_audit.arrays import Counts, Flags
from bop_audit.metrics.definition import Condition
from bop_audit.schemas.members import DoubtCode
from bop_audit.schemas.spec import Spec
from bop_audit.tables.cleaning.resolved import Resolved
from bop_audit.tables.faults import quote
from bop_audit.tally.cleaned import Notice
from bop_audit.tally.sections import Cells
from bop_audit.tally.shape import MOMENTS


def doubt(code: DoubtCode, detail: str) -> Notice:
    return Notice(code, detail)


@dataclass(frozen=True)
class Numbers:
    """A column of numbers. What an older tally file lacks is NaN, for which no sign holds."""

    rows: float
    mean: float
    mean_square: float
    lowest: float
    highest: float

    @staticmethod
    def of(cells: Cells, role: str, rows: float | None = None) -> "Numbers":
        total, squares, lowest, highest = (cells.sums[f"{role}.{name}"] for name in MOMENTS)
        rows = float(cells.count.sum()) if rows is None else rows
        if not rows:
            return Numbers(0, *[math.nan] * 4)
        mean, mean_square = float(total.sum()) / rows, float(squares.sum()) / rows
        return Numbers(rows, mean, mean_square, float(lowest.min()), float(highest.max()))

    @property
    def deviation(self) -> float:
        return math.sqrt(max(self.mean_square - self.mean**2, 0.0))

    @property
    def varies(self) -> bool:
        return self.lowest < self.highest

    @property
    def in_unit_range(self) -> bool:
        return self.lowest >= 0 and self.highest <= 1

    @property
    def only_bits(self) -> bool:
        """Between 0 and 1, only those two equal their own squares."""
        return self.in_unit_range and self.mean_square >= self.mean * (1 - 1e-12)

    @property
    def span(self) -> str:
        return f"from {self.lowest:.3g} to {self.highest:.3g}"


@dataclass(frozen=True)
class Evidence:
    """The cells of one part of a tally: `main`, a further model's, or the trade-off's `score`."""

    resolved: Resolved
    spec: Spec
    cells: Cells
    part: str
    roles: list[str]  # the columns that are under suspicion

    @property
    def conditions(self) -> list[Condition]:
        """What is asked of them. Further columns face the metric alone, and the trade-off none."""
        if self.part == "score":
            return []
        return self.spec.conditions if self.part == "main" else [self.spec.condition]

    @cached_property
    def rows(self) -> int:
        return round(float(self.cells.count.sum()))

    @cached_property
    def scores(self) -> dict[str, Numbers]:
        """The numbers of the columns that the part compares. Empty where those hold classes."""
        roles = self.resolved.shape.roles_in(self.part)
        return {r: Numbers.of(self.cells, r) for r in roles if f"{r}.sum" in self.cells.sums}

    @property
    def suspects(self) -> dict[str, Numbers]:
        return {role: numbers for role, numbers in self.scores.items() if role in self.roles}

    @cached_property
    def positive(self) -> Flags | None:
        """Which cells have the positive label, where there are two classes and it is known."""
        known = self.resolved.classes.positive is not None
        return self.resolved.is_positive(self.cells) if known else None

    @cached_property
    def positives(self) -> int:
        return 0 if self.positive is None else round(self.cells.count[self.positive].sum())

    @property
    def prevalence(self) -> float:
        return self.positives / self.rows

    @cached_property
    def amounts(self) -> Numbers | None:
        """The labels, where losses are taken against their own values."""
        are_amounts = "outcome.sum" in self.cells.sums and self.resolved.labels_are_numbers
        return Numbers.of(self.cells, "outcome") if are_amounts else None

    @cached_property
    def as_people(self) -> "Evidence":
        """The evidence of independent, equal people, as many as the rows are worth.

        Otherwise a sample with extra cases would seem to contradict its scores, and repeats of a
        chance pattern would pass for proof.
        """
        cells = self.cells
        if cells.mass is cells.count:
            return self
        mass = cells.mass.astype(float)
        if "weight" in cells.sums:
            mass *= mass.sum() / cells.sums["weight.squares"].sum()
        sums = {
            name: each if name.endswith(("lowest", "highest")) else each * mass / cells.count
            for name, each in cells.sums.items()
        }
        return replace(self, cells=replace(cells, count=cast(Counts, mass), sums=sums))

    def thresholds(self, role: str) -> list[float]:
        cuts = (each.threshold.of(role) for each in self.conditions if each.threshold)
        return list(dict.fromkeys(cuts))

    def column(self, role: str) -> str:
        return quote(self.resolved.shape.columns[role])
