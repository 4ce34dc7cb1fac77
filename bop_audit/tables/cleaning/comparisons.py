"""Set the personalized model against a baseline column, once classes are settled."""

from dataclasses import dataclass

import numpy as np

from bop_audit.arrays import Bins, Counts, Flags, count_by, distinct
from bop_audit.tables.cleaning.classes import Classes
from bop_audit.tables.cleaning.outcomes import rarer_label_rows
from bop_audit.tally.cleaned import ClassCounts, Comparison, Losses, Ranks, ScoreCells
from bop_audit.tally.sections import Cells, pool, stack
from bop_audit.tally.shape import KeptLoss, Shape, Thresholds, rank_section

_ROUNDING = 8 * np.finfo(np.float64).eps


@dataclass(frozen=True)
class Settled:
    """A tally's sections in settled groups, with what their labels and predictions mean."""

    shape: Shape
    sections: dict[str, Cells]
    groups: int
    classes: Classes
    labels_are_numbers: bool  # losses are taken against the label's own value, not 0 or 1

    def cells_with(self, role: str) -> Cells:
        """The section that counts a model column."""
        return self.sections[self.shape.part_of(role)]

    def thresholds_of(self, role: str) -> list[Thresholds | None]:
        """The ways in which a column gives classes. None is for one that holds them already."""
        return [*self.shape.thresholds_of(role)] if self.shape.scored else [None]

    def labels(self, cells: Cells) -> Counts:
        return self.classes.of("label", cells.keys["label"])

    def score_cells(self, section: str, *keys: str) -> ScoreCells:
        """A section by group, class and the steps under these keys."""
        cells = self.sections[section]
        positive = self.labels(cells) == self.classes.positive
        steps = np.array([cells.keys[key].integers() for key in keys])
        cell, at = distinct([cells.group, positive.view(np.uint8), *steps])
        return ScoreCells(
            group=cells.group[at].astype(np.int64),
            positive=positive[at],
            steps=steps[:, at],
            count=count_by(cell, cells.count, len(at)),
            sums=pool(cell, cells.count, cells.sums, len(at)),
        )

    def predicted(self, cells: Cells, role: str, thresholds: Thresholds | None) -> Counts:
        if thresholds is None:
            return self.classes.of(role, cells.keys[role])
        assert self.classes.positive is not None
        reaches = cells.keys[thresholds.key(role)].integers()
        return np.where(reaches, self.classes.positive, 1 - self.classes.positive)


def compare(settled: Settled, baseline: str) -> Comparison:
    metrics = dict.fromkeys(k.metric for k in settled.shape.losses if k.baseline == baseline)
    return Comparison(
        {each: _class_counts(settled, baseline, each) for each in settled.thresholds_of(baseline)},
        {metric: _losses(settled, baseline, metric) for metric in metrics},
        _ranks(settled, baseline) if baseline in settled.shape.ranked else None,
    )


def _class_counts(settled: Settled, baseline: str, thresholds: Thresholds | None) -> ClassCounts:
    cells, positive = settled.cells_with(baseline), settled.classes.positive

    def count(*flags: Flags) -> Counts:
        """The people by group, and then by each flag."""
        index = cells.group
        for flag in flags:
            index = 2 * index + flag
        counts = count_by(index, cells.count, settled.groups * 2 ** len(flags))
        return counts.reshape(settled.groups, *[2] * len(flags))

    label = settled.labels(cells)
    before = settled.predicted(cells, baseline, thresholds)
    after = settled.predicted(cells, "personalized", thresholds)
    mistakes = count(before != label, after != label)
    if positive is None:
        return ClassCounts(mistakes, None)
    return ClassCounts(mistakes, count(label == positive, before == positive, after == positive))


def _losses(settled: Settled, baseline: str, metric: str) -> Losses:
    cells = true_losses(settled, baseline, metric)
    rows = count_by(cells.group, cells.count, settled.groups)
    sums = pool(cells.group, cells.count, cells.sums, settled.groups)
    before, after, gain = (
        sums[name] / np.maximum(rows, 1) for name in ("baseline", "personalized", "gain")
    )
    # 0.3 − 0.2 and 0.4 − 0.3 differ only by rounding, which must not pass for a tiny variance.
    scale = np.maximum(np.abs(before), np.abs(after))
    constant = sums["highest"] - sums["lowest"] <= _ROUNDING * scale
    largest = float(np.maximum(sums["highest"], -sums["lowest"]).max(initial=0))
    return Losses(
        rows=rows,
        baseline=before,
        personalized=after,
        gain=np.clip(gain, sums["lowest"], sums["highest"]),  # a long sum may round past them
        squares=np.where(constant, 0.0, sums["squares"]),
        largest=largest if largest > _ROUNDING * scale.max(initial=0) else 0.0,
        bins=_bins(cells, settled.groups),
        rarer_label_rows=rarer_label_rows(cells, settled.classes, settled.groups),
    )


def _bins(cells: Cells, groups: int) -> Bins | None:
    size = cells.keys["gain_bin"].integers()
    if (size < 0).any():
        return None
    rows, sums = cells.count.astype(float), cells.sums
    mean = np.clip(sums["gain"] / rows, sums["lowest"], sums["highest"])
    spread = np.where(sums["lowest"] == sums["highest"], 0, np.sqrt(sums["squares"] / rows))
    return Bins.merged(groups, cells.group, size, rows, mean, spread)


def _ranks(settled: Settled, baseline: str) -> Ranks:
    before, after = (
        settled.score_cells(rank_section(baseline, role), f"{role}.fine")
        for role in (baseline, "personalized")
    )
    joint = settled.score_cells(rank_section(baseline), f"{baseline}.coarse", "personalized.coarse")
    return Ranks(settled.groups, before, after, joint)


def true_losses(settled: Settled, baseline: str, metric: str) -> Cells:
    """Losses were kept for every reading of each label. These are the cells of the right one."""
    if settled.labels_are_numbers:
        return settled.sections[KeptLoss(metric, baseline, "number").section]
    as_negative = settled.sections[KeptLoss(metric, baseline, "negative").section]
    as_positive = settled.sections[KeptLoss(metric, baseline, "positive").section]
    positive = settled.classes.positive
    return stack(
        [
            as_negative.take(settled.labels(as_negative) != positive),
            as_positive.take(settled.labels(as_positive) == positive),
        ]
    )
