"""The tally as read: values keep their spelling, so tallies of parts add up to the whole's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bop_audit.errors import data_error
from bop_audit.tally.arrays import Coded, Codes, Mask, concatenate, distinct, pool, total
from bop_audit.tally.cleaned import Counts, Floats, Notice
from bop_audit.tally.shape import Shape, require_same

MAX_ROWS = 2**53


@dataclass(frozen=True)
class Cells:
    """One section of a tally: the people counted under each group and combination of keys."""

    group: Codes
    keys: dict[str, Coded]
    count: Counts
    moments: Floats | None  # [target, moment, cell]

    def take(self, cells: Mask) -> "Cells":
        keys = {role: key.take(cells) for role, key in self.keys.items()}
        moments = None if self.moments is None else self.moments[:, :, cells]
        return Cells(self.group[cells], keys, self.count[cells], moments)


@dataclass(frozen=True)
class Tally:
    shape: Shape
    groups: tuple[Coded, ...]  # a column for each attribute, an entry for each group as spelled
    sections: dict[str, Cells]
    notices: tuple[Notice, ...] = ()

    @property
    def rows(self) -> int:
        return int(self.sections["main"].count.sum())

    @property
    def cells(self) -> int:
        return sum(len(section.count) for section in self.sections.values())


def add(tallies: Sequence[Tally]) -> Tally:
    """The tally of several tables' rows together."""
    if not tallies:
        raise data_error("no_rows", "There is nothing to add: give at least one table or tally.")
    for tally in tallies[1:]:
        require_same(tally.shape, tallies[0].shape)
    whole = combine(tallies)
    if len(tallies) == 1 or whole.shape.subject is None:
        return whole
    notice = Notice(
        "subjects_checked_in_parts",
        "The table was tallied in parts, and a tally keeps no ids, so a person who is in two "
        "parts is counted twice. Make sure that the parts do not overlap.",
    )
    return replace(whole, notices=tuple(dict.fromkeys((*whole.notices, notice))))


def combine(parts: Sequence[Tally]) -> Tally:
    """Merge parts that are known to have one shape."""
    if len(parts) == 1:
        return parts[0]
    if sum(part.rows for part in parts) > MAX_ROWS:
        raise data_error(
            "too_many_rows", f"The counts add up to over {MAX_ROWS:,} rows: check the counts."
        )
    columns = [concatenate(same) for same in zip(*(part.groups for part in parts), strict=True)]
    group, examples = distinct([column.codes for column in columns])
    renumbered = np.split(group, np.cumsum([len(part.groups[0].codes) for part in parts]))
    sections = {
        name: merge_cells(_stack([part.sections[name] for part in parts], renumbered))
        for name in parts[0].sections
    }
    notices = tuple(dict.fromkeys(notice for part in parts for notice in part.notices))
    return Tally(parts[0].shape, tuple(c.take(examples) for c in columns), sections, notices)


def merge_cells(cells: Cells) -> Cells:
    """Merge the cells that agree in group and keys, and sort them."""
    cell, examples = distinct([cells.group, *(key.codes for key in cells.keys.values())])
    size = len(examples)
    moments = None
    if cells.moments is not None:
        moments = np.stack([pool(cell, cells.count, target, size) for target in cells.moments])
    keys = {role: key.take(examples) for role, key in cells.keys.items()}
    return Cells(cells.group[examples], keys, total(cell, cells.count, size), moments)


def _stack(parts: Sequence[Cells], renumbered: Sequence[Counts]) -> Cells:
    moments = [part.moments for part in parts if part.moments is not None]
    return Cells(
        np.concatenate([new[part.group] for part, new in zip(parts, renumbered, strict=False)]),
        {role: concatenate([part.keys[role] for part in parts]) for role in parts[0].keys},
        np.concatenate([part.count for part in parts]),
        np.concatenate(moments, axis=2) if moments else None,
    )
