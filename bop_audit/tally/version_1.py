"""The frozen reader of version 1 of the tally file, which release 0.1.0 wrote.

Stored files are hashed, so they are never rewritten: this upgrades them in memory. The types and
names below describe released bytes, and must not follow later changes to the product.
"""

import numpy as np

from bop_audit.tally.coded import Coded
from bop_audit.tally.packing import (
    Stored,
    StoredAttribute,
    StoredColumn,
    StoredIntegers,
    StoredNotice,
    require,
    unpack_column,
    unpack_counts,
    unpack_floats,
    unpack_integers,
)
from bop_audit.tally.sections import Cells
from bop_audit.tally.shape import Attribute, KeptLoss, LabelReading, ScoreRanges, Shape, Thresholds

# The readings of the label for which each real-valued metric's losses were kept, in order.
_READINGS: dict[str | None, tuple[LabelReading, ...]] = {
    None: (),
    "squared_error": ("negative", "positive", "number"),
    "absolute_error": ("negative", "positive", "number"),
    "log_loss": ("negative", "positive"),
    "loss": ("number",),
}
# The key of a model column that holds numbers was the sum of these flags, or null if missing.
_REACHES_THRESHOLD, _OUTSIDE_UNIT_RANGE = 1, 2
_MOMENTS = 6


class _Shape(Stored):
    attributes: tuple[StoredAttribute, ...]
    label: str | None
    generic: str | None
    personalized: str | None
    count: str | None
    subject: str | None
    threshold: float | None
    metric: str | None
    envy: dict[str, dict[str, str | None]]
    score: str | None
    split: str | None
    fit: str | None


class _Section(Stored):
    group: StoredIntegers
    keys: dict[str, StoredColumn]
    count: StoredIntegers
    moments: bytes | None  # floats, by reading, moment and cell


class Document(Stored):
    shape: _Shape
    groups: list[StoredColumn]
    sections: dict[str, _Section]
    notices: list[StoredNotice]


def read_shape(document: Document) -> Shape:
    old = document.shape
    require(old.metric in _READINGS, "it names an unknown metric")
    named = {"generic": old.generic, "personalized": old.personalized}
    audited = {role: column for role, column in named.items() if column is not None}
    envy = {f"envy{index}": column for index, column in enumerate(sorted(old.envy))}
    baselines = [*list(audited)[:1], *envy]
    return Shape(
        attributes=tuple(Attribute(item.column, item.bins) for item in old.attributes),
        label=old.label,
        models=audited | envy,
        count=old.count,
        subject=old.subject,
        threshold=None if old.threshold is None else Thresholds(old.threshold, old.threshold),
        guard_thresholds=(),
        metric=old.metric,
        losses=tuple(
            KeptLoss(old.metric or "", baseline, reading)
            for baseline in baselines
            for reading in _READINGS[old.metric]
        ),
        labels_may_be_amounts=len(_READINGS[old.metric]) == 3,
        ranked=(),
        score_ranges=ScoreRanges(),
        calibration=False,
        envy=old.envy,
        score=old.score,
        split=old.split,
        fit=old.fit,
    )


def read_sections(document: Document, shape: Shape, groups: int) -> dict[str, Cells]:
    parts = {plan.part for plan in shape.sections.values()}
    require(set(document.sections) == parts, "its columns are not those that it names")
    sections = {}
    for name, stored in document.sections.items():
        count = unpack_counts(stored.count)
        group = unpack_integers(stored.group, len(count), groups)
        keys = _keys(stored, shape, len(count))
        # Version 1 did not describe the columns of numbers, which NaN says.
        unknown = dict.fromkeys(shape.sections[name].sums, np.full(len(count), np.nan))
        sections[name] = Cells(group, keys, count, unknown)
        losses = [plan.loss for plan in shape.sections.values() if plan.loss and plan.part == name]
        require(bool(losses) == (stored.moments is not None), "its losses are misplaced")
        moments = unpack_floats(stored.moments or b"", len(losses) * _MOMENTS * len(count))
        # Version 1 did not sort gains into bins, which a null bin says.
        unbinned = {"gain_bin": Coded([None], np.zeros(len(count), dtype=np.uint8))}
        by_reading = moments.reshape(len(losses), _MOMENTS, len(count))
        for loss, (*means, squares, lowest, highest) in zip(losses, by_reading, strict=True):
            require(bool((np.abs(means) < 1e200).all()), "a loss is out of range")
            sums = dict(zip(("baseline", "personalized", "gain"), count * means, strict=True))
            sums |= {"squares": squares, "lowest": lowest, "highest": highest}
            sections[loss.section] = Cells(group, keys | unbinned, count, sums)
    return sections


def _keys(stored: _Section, shape: Shape, length: int) -> dict[str, Coded]:
    keys = {}
    for role, column in stored.keys.items():
        if shape.scored and role in shape.models:
            flags = unpack_column(column, length, below=4)
            keys[role] = _flag(flags, _OUTSIDE_UNIT_RANGE)
            if shape.threshold:
                keys[shape.threshold.key(role)] = _flag(flags, _REACHES_THRESHOLD)
        else:
            keys[role] = unpack_column(column, length, shape.numbered_keys.get(role))
    return keys


def _flag(flags: Coded, wanted: int) -> Coded:
    return flags.mapped(lambda value: value and str(int(bool(int(value) & wanted))))
