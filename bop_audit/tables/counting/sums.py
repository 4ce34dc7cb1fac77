"""Add up a section's sums, cell by cell."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import polars as pl
from scipy.sparse import csc_array

from bop_audit.arrays import Counts, Floats, count_by, sum_by
from bop_audit.metrics.catalogue import METRICS
from bop_audit.metrics.row_losses import loss_on_rows
from bop_audit.tables.counting.numbers import LARGEST
from bop_audit.tables.values import evaluated
from bop_audit.tally.shape import NONZERO_SUMS, KeptLoss, SectionPlan, Shape

_MANY_ROWS = 2**16


@dataclass
class Lines:
    """A batch of parsed rows, with the arrays that several sections need."""

    rows: pl.DataFrame
    shape: Shape
    _numbers: dict[str, Floats] = field(default_factory=dict)

    def number(self, role: str) -> Floats:
        """Rows with a gap get cells of their own, whose sums are never used."""
        if role not in self._numbers:
            column = self.rows[role].cast(pl.Float64)
            self._numbers[role] = (column.fill_null(0) if column.has_nulls() else column).to_numpy()
        return self._numbers[role]

    @cached_property
    def count(self) -> Counts | None:
        return self.rows["count"].to_numpy() if "count" in self.rows.columns else None

    @cached_property
    def people(self) -> Floats | None:
        """How many people each line stands for, unless one: a count, or a share of a person."""
        if self.shape.averaging:
            return self.number("share")
        return None if self.count is None else self.number("count")

    @cached_property
    def ones_and_positions(self) -> tuple[Floats, Counts]:
        return np.ones(self.rows.height), np.arange(self.rows.height + 1)

    def losses(self, loss: KeptLoss) -> tuple[Floats, Floats, Floats]:
        """Each row's loss under the baseline and the personalized model, and its gain."""
        both = (
            loss_on_rows(METRICS[loss.metric], role, loss.reading).alias(str(at))
            for at, role in enumerate((loss.baseline, "personalized"))
        )
        before, after = (column.to_numpy() for column in evaluated(self.rows, both))
        return before, after, before - after


@dataclass(frozen=True)
class Summer:
    """The rows of one section, each with the number of its cell."""

    lines: Lines
    cell: Counts
    cells: int

    @cached_property
    def count(self) -> Counts:
        if self.lines.count is None:
            return np.bincount(self.cell, minlength=self.cells)
        return count_by(self.cell, self.lines.count, self.cells)

    def sums(
        self, plan: SectionPlan, losses: tuple[Floats, Floats, Floats] | None
    ) -> dict[str, Floats]:
        lines, sums = self.lines, {}
        # Losses never come on lines of several people, and shares of one are averaged elsewhere.
        mass = None if plan.loss else lines.people
        if "people" in plan.sums:
            sums["people"] = self._total(lines.number("share"))
        if "weight" in plan.sums:
            mass = _times(lines.number("weight"), mass)
            sums["weight"] = self._total(mass)
        if "weight.squares" in plan.sums:
            sums["weight.squares"] = self._total(lines.number("weight"), mass)
            sums["weight.highest"] = self._extreme(np.maximum, lines.number("weight"))
        if plan.scores_of is not None:
            sums |= self._of_scores(plan, lines.number(plan.scores_of), mass)
        if losses is not None:
            sums |= self._of_losses(plan, *losses, mass)
        return sums

    def moments(self, part: str) -> dict[str, Floats]:
        """A part's `evidence_sums`. Weights play no part."""
        lines, sums, values = self.lines, {}, {}
        wanted = lines.shape.evidence_sums(part)
        for role in lines.shape.described(part):
            value = lines.number(role)
            lowest, highest = (self._extreme(pick, value) for pick in (np.minimum, np.maximum))
            if max(highest.max(initial=0), -lowest.min(initial=0)) > LARGEST:
                value, lowest, highest = (
                    each.clip(-LARGEST, LARGEST) for each in (value, lowest, highest)
                )
            counts = None if role == "count" or lines.count is None else lines.number("count")
            values[role] = value, _times(value, counts)
            sums[f"{role}.sum"] = self._total(values[role][1])
            sums[f"{role}.squares"] = self._total(*values[role])
            sums[f"{role}.lowest"], sums[f"{role}.highest"] = lowest, highest
        if "product" in wanted:
            baseline = lines.shape.roles_in(part)[0]
            sums["product"] = self._total(values[baseline][0], values["personalized"][1])
        if "both.nonzero" in wanted:
            first, second = (lines.number(role) != 0 for role in ("generic", "personalized"))
            for name, flags in zip(NONZERO_SUMS, (first, second, first & second), strict=True):
                sums[name] = self._total(flags.astype(float))
        if "lines" in wanted:
            sums["lines"] = np.bincount(self.cell, minlength=self.cells).astype(float)
        return sums

    def _of_scores(
        self, plan: SectionPlan, score: Floats, mass: Floats | None
    ) -> dict[str, Floats]:
        if "score" in plan.sums:
            return {"score": self._total(score, mass)}
        return self._ends(score) if "lowest" in plan.sums else {}

    def _of_losses(
        self, plan: SectionPlan, before: Floats, after: Floats, gain: Floats, weight: Floats | None
    ) -> dict[str, Floats]:
        weighted = _times(gain, weight)
        sums = {"gain": self._total(weighted)}
        if "baseline" not in plan.sums:  # a section by cluster
            return sums
        sums |= {
            "baseline": self._total(before, weight),
            "personalized": self._total(after, weight),
        }
        if weight is None:
            deviation = gain - (sums["gain"] / self.count).take(self.cell)
            sums["squares"] = self._total(deviation, deviation)
        else:
            sums["cross"] = self._total(weighted, weight)
            sums["gain.squares"] = self._total(weighted, weighted)
        return sums | self._ends(gain)

    def _total(self, values: Floats, factor: Floats | None = None) -> Floats:
        if len(values) < _MANY_ROWS:
            return sum_by(self.cell, _times(values, factor), self.cells)
        # A matrix that holds each row's factor in its cell's line multiplies and adds in one
        # pass, where NumPy makes three.
        ones, columns = self.lines.ones_and_positions
        entries = ones if factor is None else factor
        matrix = csc_array((entries, self.cell, columns), (self.cells, len(values)))
        return np.asarray(matrix @ values)

    def _ends(self, values: Floats) -> dict[str, Floats]:
        return {
            "lowest": self._extreme(np.minimum, values),
            "highest": self._extreme(np.maximum, values),
        }

    def _extreme(self, pick: np.ufunc, values: Floats) -> Floats:
        found: Floats = np.full(self.cells, np.inf if pick is np.minimum else -np.inf)
        pick.at(found, self.cell, values)
        return found + 0.0


def _times(values: Floats, factor: Floats | None) -> Floats:
    return values if factor is None else values * factor
