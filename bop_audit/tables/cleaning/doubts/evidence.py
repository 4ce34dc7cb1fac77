"""What the signs of a slip are read from: a few figures about each column, over all groups."""

import math
from dataclasses import dataclass
from functools import cached_property

from bop_audit.arrays import Flags
from bop_audit.schemas.spec import DoubtCode, Spec
from bop_audit.tables.cleaning.settled import Settled
from bop_audit.tables.faults import quote
from bop_audit.tally.cleaned import Notice
from bop_audit.tally.sections import Cells
from bop_audit.tally.shape import MOMENTS


def doubt(code: DoubtCode, detail: str) -> Notice:
    return Notice(code, detail)


@dataclass(frozen=True)
class Numbers:
    """A column of numbers. From a tally file of version 1 every figure is NaN, and no sign
    holds."""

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
    settled: Settled
    spec: Spec

    @property
    def main(self) -> Cells:
        return self.settled.sections["main"]

    @cached_property
    def rows(self) -> int:
        return round(float(self.main.count.sum()))

    @cached_property
    def scores(self) -> dict[str, Numbers]:
        """Each audited model's numbers. Empty where the columns hold classes."""
        shape = self.settled.shape
        return {role: Numbers.of(self.main, role) for role in shape.audited_roles if shape.scored}

    @cached_property
    def positive(self) -> Flags | None:
        """Which cells have the positive label, where there are two classes and it is known."""
        positive = self.settled.classes.positive
        return None if positive is None else self.settled.labels(self.main) == positive

    @cached_property
    def positives(self) -> int:
        return 0 if self.positive is None else round(self.main.count[self.positive].sum())

    @property
    def prevalence(self) -> float:
        return self.positives / self.rows

    @cached_property
    def amounts(self) -> Numbers | None:
        """The labels, where losses are taken against their own values."""
        settled = self.settled
        are_amounts = settled.shape.labels_may_be_amounts and settled.labels_are_numbers
        return Numbers.of(self.main, "outcome") if are_amounts else None

    def column(self, role: str) -> str:
        return quote(self.settled.shape.columns[role])
