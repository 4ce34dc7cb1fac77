"""A tally whose groups, missing values and classes are resolved."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from bop_audit.arrays import Counts, Flags, Floats
from bop_audit.metrics.definition import Condition, Rows
from bop_audit.schemas.spec import Spec
from bop_audit.tables.cleaning.classes import NO_CLASSES, Classes
from bop_audit.tables.cleaning.fallback import mixed_release
from bop_audit.tables.cleaning.groups import EXCLUDED, Groups, resolve_groups
from bop_audit.tables.cleaning.missing import Kept, drop_missing, spelled_groups
from bop_audit.tables.cleaning.outcomes import resolve_outcomes
from bop_audit.tables.faults import FaultInTally
from bop_audit.tally.matching import mismatch
from bop_audit.tally.raw import Tally
from bop_audit.tally.sections import Cells, stack
from bop_audit.tally.shape import LabelReading, Shape, Thresholds, by_cluster


@dataclass(frozen=True)
class Resolved:
    """A tally's sections, with what their labels and predictions mean."""

    shape: Shape
    sections: dict[str, Cells]
    groups: int
    classes: Classes
    labels_are_numbers: bool  # losses are taken against the label's own value, not 0 or 1

    def renumbered(self, index: Counts, groups: int) -> "Resolved":
        """Groups whose new number is `EXCLUDED` are left out."""
        sections = {name: replace(c, group=index[c.group]) for name, c in self.sections.items()}
        if (index == EXCLUDED).any():
            sections = {name: c.take(c.group != EXCLUDED) for name, c in sections.items()}
        return replace(self, sections=sections, groups=groups)

    @property
    def label_reading(self) -> str:
        """How losses take the labels. The classes 0 and 1 are also the numbers 0 and 1."""
        are_bits = self.classes.yes_or_no and self.classes.positive == 1
        return "numbers" if self.labels_are_numbers or are_bits else "classes"

    def cells_with(self, role: str) -> Cells:
        """The section that counts a model column."""
        return self.sections[self.shape.part_of(role)]

    def thresholds_of(self, role: str) -> list[Thresholds | None]:
        """The ways in which a column gives classes. None is for one that holds them already."""
        return [*self.shape.thresholds_of(role)] if self.shape.scored else [None]

    def labels(self, cells: Cells) -> Counts:
        return self.classes.of("label", cells.keys["label"])

    def is_positive(self, cells: Cells) -> Flags:
        return np.asarray(self.labels(cells) == self.classes.positive)

    def predicted(self, cells: Cells, role: str, thresholds: Thresholds | None) -> Counts:
        if thresholds is None:
            return self.classes.of(role, cells.keys[role])
        assert self.classes.positive is not None
        reaches = cells.keys[thresholds.key(role)].integers()
        return np.where(reaches, self.classes.positive, 1 - self.classes.positive)

    def can_answer(self, condition: Condition) -> bool:
        """Rates that the spec did not ask for exist only where there is a positive class."""
        return self.classes.positive is not None or not condition.metric.needs_two_classes

    def priced(
        self, cells: Cells, baseline: str, condition: Condition
    ) -> tuple[Flags, Floats, Floats]:
        """Under a metric of classes: the cells that it uses, and both losses in every cell."""
        assert condition.metric.prices is not None
        label: Counts | Flags = self.labels(cells)
        positive = self.is_positive(cells)
        price = np.array(condition.metric.prices(condition), dtype=float)[positive.view(np.uint8)]
        predicted = [
            self.predicted(cells, r, condition.threshold) for r in (baseline, "personalized")
        ]
        if condition.metric.needs_two_classes:  # the positive class against any others
            label, predicted = positive, [each == self.classes.positive for each in predicted]
        before, after = (price * (each != label) for each in predicted)
        used = {Rows.ALL: positive | True, Rows.NEGATIVES: ~positive, Rows.POSITIVES: positive}
        return used[condition.metric.rows], before, after

    def true_losses(self, baseline: str, condition: Condition, *, clustered: bool = False) -> Cells:
        """Losses were kept for every reading of each label. This takes the right one's cells."""

        def read_as(reading: LabelReading) -> Cells:
            name = condition.kept(baseline, reading).section
            return self.sections[by_cluster(name) if clustered else name]

        if self.labels_are_numbers or condition.is_given:
            cells = read_as("number")
        else:
            negative, positive = read_as("negative"), read_as("positive")
            cells = stack(
                [
                    negative.take(~self.is_positive(negative)),
                    positive.take(self.is_positive(positive)),
                ]
            )
        if cells.count.sum() != self.cells_with(baseline).count.sum():
            raise mismatch(
                "An audit's tally keeps the losses only for the labels as that audit read them. "
                "Keep `positive_label` and `classes` as they were",
                "positive_label",
            )
        return cells


def resolve(tally: Tally, spec: Spec) -> tuple[Groups, Kept, Resolved]:
    """The sections that it returns are still numbered by the groups as spelled."""
    groups = resolve_groups(tally, spec)
    kept = drop_missing(mixed_release(tally, groups.spelled_fallback), spec, groups)
    classes, as_numbers = NO_CLASSES, True
    if len(kept.sections["main"].count):  # one part of a table may have no row to audit
        with sparing_excluded(tally, groups):
            classes, as_numbers = resolve_outcomes(kept.sections, tally.shape, spec)
    return (
        groups,
        kept,
        Resolved(tally.shape, kept.sections, len(groups.index), classes, as_numbers),
    )


@contextmanager
def sparing_excluded(tally: Tally, groups: Groups) -> Iterator[None]:
    """A refusal must not point to a row that the audit leaves out."""
    try:
        yield
    except FaultInTally as fault:
        fault.exempt_groups = spelled_groups(tally, groups, [EXCLUDED])
        raise
