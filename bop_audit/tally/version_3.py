"""Version 3 of the tally file, and version 2, which lacks only the fields that have defaults.

These types stand apart from the working ones, which may change.
"""

from dataclasses import asdict

import msgspec
import numpy as np

from bop_audit.tally.packing import (
    Stored,
    StoredAttribute,
    StoredColumn,
    StoredIntegers,
    StoredNotice,
    pack_column,
    pack_integers,
    unpack_column,
    unpack_counts,
    unpack_floats,
    unpack_integers,
)
from bop_audit.tally.raw import Tally
from bop_audit.tally.sections import Cells
from bop_audit.tally.shape import LabelReading, Shape


class _Thresholds(Stored):
    generic: float
    personalized: float


class _ScoreRanges(Stored):
    generic: tuple[float, float]
    personalized: tuple[float, float]


class _Loss(Stored, omit_defaults=True):
    metric: str
    baseline: str
    reading: LabelReading
    parameter: float | None = None
    prefix: str = ""


class _Averaging(Stored):
    members: str
    questions: tuple[str, ...]


class _Shape(Stored, omit_defaults=True):
    attributes: tuple[StoredAttribute, ...]
    explored: int
    label: str | None
    models: dict[str, str]
    count: str | None
    subject: str | None
    weight: str | None
    cluster: str | None
    stratum: str | None
    averaging: _Averaging | None
    threshold: _Thresholds | None
    guard_thresholds: tuple[_Thresholds, ...]
    metric: str | None
    losses: tuple[_Loss, ...]
    labels_may_be_amounts: bool
    ranked: tuple[str, ...]
    score_ranges: _ScoreRanges
    calibration: bool
    envy: dict[str, dict[str, str | None]]
    without: tuple[str, ...]
    score: str | None
    split: str | None
    fit: str | None
    has_placements: bool = False
    ranked_under: str = "{}"
    guard_columns: dict[str, str] = msgspec.field(default_factory=dict)
    inputs: dict[str, str] = msgspec.field(default_factory=dict)
    prepared_under: str = "{}"
    has_arms: bool = False
    has_follow_up: bool = False
    has_totals: bool = False


class _Section(Stored):
    group: StoredIntegers
    keys: dict[str, StoredColumn]
    count: StoredIntegers
    sums: dict[str, bytes]


class Document(Stored, omit_defaults=True):
    shape: _Shape
    groups: list[StoredColumn]
    sections: dict[str, _Section]
    notices: list[StoredNotice]
    parts: tuple[bytes, ...] = ()


def write(tally: Tally) -> Document:
    return Document(
        shape=msgspec.convert(asdict(tally.shape), _Shape),
        groups=[pack_column(column) for column in tally.groups],
        sections={
            name: _Section(
                group=pack_integers(cells.group),
                keys={name: pack_column(key.compact()) for name, key in cells.keys.items()},
                count=pack_integers(cells.count),
                sums={name: sums.astype("<f8").tobytes() for name, sums in cells.sums.items()},
            )
            for name, cells in tally.sections.items()
        },
        notices=[StoredNotice(notice.code, notice.detail) for notice in tally.notices],
        parts=tally.parts,
    )


def read_shape(document: Document) -> Shape:
    return msgspec.convert(msgspec.to_builtins(document.shape), Shape)


def read_sections(document: Document, shape: Shape, groups: int) -> dict[str, Cells]:
    sections = {}
    for name, stored in document.sections.items():
        count = unpack_counts(stored.count)
        keys = {
            key: unpack_column(column, len(count), shape.numbered_keys.get(key))
            for key, column in stored.keys.items()
        }
        sums = {name: unpack_floats(data, len(count)) for name, data in stored.sums.items()}
        if name == "main" or name in shape.models:  # NaN is evidence that 0.2.0 did not keep
            later = set(shape.evidence_sums(name)) - set(sums)
            sums |= dict.fromkeys(sorted(later), np.full(len(count), np.nan))
        sections[name] = Cells(unpack_integers(stored.group, len(count), groups), keys, count, sums)
    return sections
