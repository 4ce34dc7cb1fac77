"""The tally as read: values keep their spelling, so tallies of parts add up to the whole's."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

import numpy as np

from bop_audit.arrays import Counts, distinct
from bop_audit.errors import data_error
from bop_audit.tally.cleaned import Notice
from bop_audit.tally.coded import Coded, concatenate
from bop_audit.tally.matching import mismatch, require_enough
from bop_audit.tally.sections import Cells, stack
from bop_audit.tally.shape import Attribute, Shape

MAX_ROWS = 2**53
# The codes of the notices which say that an averaged person's rows lie in two groups, or differ
# in a column of `explore`.
PEOPLE_SPAN = ("people_in_several_groups", "people_in_several_slices")


@dataclass(frozen=True)
class Tally:
    shape: Shape
    groups: tuple[Coded, ...]  # a column for each attribute, an entry for each group as spelled
    sections: dict[str, Cells]
    notices: tuple[Notice, ...] = ()
    # The fingerprints of the tallies that were added to make this one. A repeat is a doubt.
    parts: tuple[bytes, ...] = ()

    @property
    def rows(self) -> int:
        """The rows read. A line with a count stands for that many."""
        return int(self.sections["main"].count.sum())

    @property
    def cells(self) -> int:
        return sum(len(section.count) for section in self.sections.values())


def add(tallies: Sequence[Tally]) -> Tally:
    """The tally of several tables' rows together."""
    if not tallies:
        raise data_error("no_rows", "There is nothing to add: give at least one table or tally.")
    if len(tallies) > 1 and any(tally.shape.has_placements for tally in tallies):
        raise mismatch(
            "An audit's tally has its AUC already worked out, so no rows can be added to it. Add "
            "files from `bop-audit tally` or `make_tally`",
            "metric",
        )
    for tally in tallies[1:]:
        require_enough(tally.shape, tallies[0].shape)
        require_enough(tallies[0].shape, tally.shape)
    whole = combine([narrowed(tally, tallies[0].shape) for tally in tallies])
    if len(tallies) == 1 or whole.shape.subject is None:
        return whole
    effect = "counts as two people" if whole.shape.averaging else "is counted twice"
    notice = Notice(
        "subjects_checked_in_parts",
        "The table was tallied in parts, and a tally keeps no ids, so a person who is in two "
        f"parts {effect}. Make sure that nobody is in two parts.",
    )
    return replace(whole, notices=tuple(dict.fromkeys((*whole.notices, notice))))


def narrowed(tally: Tally, asked: Shape) -> Tally:
    """The tally that the same rows would have given for a spec that needs no more than it has."""
    made = tally.shape
    asked = replace(
        asked,
        has_placements=made.has_placements and bool(asked.ranked),
        has_totals=made.has_totals and asked.has_totals,
    )
    if asked == made:
        return tally
    require_enough(made, asked)
    if (made.attributes, made.explored) == (asked.attributes, asked.explored):
        return replace(
            assemble(asked, tally.groups, tally.sections, tally.notices), parts=tally.parts
        )
    if any(notice.code in PEOPLE_SPAN for notice in tally.notices):
        raise mismatch(
            "The tally holds each person's mean within a group, and some person has rows in two, "
            "so its groups cannot be changed. Keep `groups` and `explore` as they were",
            "groups",
        )
    groups, [numbers] = number_groups([[_coarser(tally, each) for each in asked.attributes]])
    cells = {name: replace(c, group=numbers[c.group]) for name, c in tally.sections.items()}
    return replace(assemble(asked, groups, cells, tally.notices), parts=tally.parts)


def _coarser(tally: Tally, asked: Attribute) -> Coded:
    position = tally.shape.finer(asked)
    assert position is not None
    if not asked.bins:
        return tally.groups[position]
    # A bin's number is the number of edges at or below its values.
    edges = tally.shape.attributes[position].bins
    kept = [0, *accumulate(edge in asked.bins for edge in edges)]
    return tally.groups[position].mapped(lambda number: number and str(int(kept[int(number)])))


def combine(parts: Sequence[Tally]) -> Tally:
    """Merge parts that are known to have one shape."""
    if len(parts) == 1:
        return parts[0]
    if sum(part.rows for part in parts) > MAX_ROWS:
        raise data_error(
            "too_many_rows", f"The counts add up to over {MAX_ROWS:,} rows: check the counts."
        )
    groups, renumbered = number_groups([part.groups for part in parts])
    sections = {  # each is merged before the next is stacked, which keeps the peak of memory low
        name: stack(
            [
                replace(part.sections[name], group=numbers[part.sections[name].group])
                for part, numbers in zip(parts, renumbered, strict=True)
            ]
        ).merged(plan.keys, plan.sums)
        for name, plan in parts[0].shape.sections.items()
    }
    notices = tuple(dict.fromkeys(notice for part in parts for notice in part.notices))
    return Tally(parts[0].shape, groups, sections, notices)


def number_groups(parts: Sequence[Sequence[Coded]]) -> tuple[tuple[Coded, ...], list[Counts]]:
    """From several lists of groups, each with a column for each attribute, make one list.

    It comes with the new number of every entry of each old list.
    """
    columns = [concatenate(same) for same in zip(*parts, strict=True)]
    numbers, examples = distinct([column.codes for column in columns])
    ends = np.cumsum([len(part[0].codes) for part in parts])
    return tuple(column.take(examples) for column in columns), np.split(numbers, ends[:-1])


def assemble(
    shape: Shape,
    groups: tuple[Coded, ...],
    cells: Mapping[str, Cells],
    notices: tuple[Notice, ...] = (),
) -> Tally:
    """A tally from cells that may repeat, and may have more keys and sums than the shape needs."""
    plans = shape.sections.items()
    sections = {name: cells[name].merged(plan.keys, plan.sums) for name, plan in plans}
    return Tally(shape, groups, sections, notices)
