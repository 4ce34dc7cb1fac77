"""Rows with no label, prediction or score: refuse them, or drop them on the record."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bop_audit.arrays import Counts, Flags, count_by
from bop_audit.schemas.spec import Spec
from bop_audit.tables.class_names import class_key
from bop_audit.tables.cleaning.groups import EXCLUDED, Groups, describe
from bop_audit.tables.faults import FaultInTally, listing, quote, rows_phrase
from bop_audit.tables.values import MISSING, value_text
from bop_audit.tally.cleaned import Group, Notice
from bop_audit.tally.raw import Tally
from bop_audit.tally.sections import Cells
from bop_audit.tally.shape import Shape


@dataclass(frozen=True)
class Kept:
    """The sections without excluded and dropped rows. Their groups are still as spelled."""

    sections: dict[str, Cells]
    rows_dropped: Counts
    notices: list[Notice]


def drop_gaps(tally: Tally, spec: Spec, groups: Groups) -> Kept:
    shape, size = tally.shape, len(groups.names)
    # A trade-off without models is the audit itself. Beside models it is an extra, like envy, and
    # a gap in an extra's column costs the audit no row.
    audited = "main" if shape.models else "score"
    extras = [*groups.reported, *shape.without_roles.values(), "score", "people"]
    sections, notices = {}, []
    dropped = np.zeros(size, dtype=np.int64)
    for name in _sections_of(shape, [audited, *extras]):
        part, cells = shape.sections[name].part, tally.sections[name]
        group = groups.index[cells.group]
        keep = group >= 0
        exempt_groups = [EXCLUDED]
        if part in groups.reported and groups.reported[part] in groups.names:
            # Nobody envies themselves, so a column may be empty for the group that it stands for.
            exempt_groups.append(groups.names.index(groups.reported[part]))
        for roles in checked_roles(shape, part):
            absent = gaps_in(cells, roles, spec)
            lost = keep & np.logical_or.reduce([np.zeros_like(keep), *absent.values()])
            keep &= ~lost
            # Several sections count the same rows, and each gap is reported by only one of them.
            if not lost.any() or not (name == audited or roles == [name]):
                continue
            lost &= ~np.isin(group, exempt_groups)
            if not lost.any():
                continue
            if spec.on_missing == "error" and roles != ["weighs"]:
                role = next(role for role in absent if (absent[role] & lost).any())
                if role == "personalized" or role in shape.further_roles:
                    exempt_groups += np.flatnonzero(groups.fallback).tolist()
                raise _refusal(tally, cells, role, absent[role] & lost, groups, exempt_groups)
            by_group = count_by(group[lost], cells.count[lost], size)
            if name == audited:
                dropped += by_group
            notices.append(_notice(roles, name == audited, by_group, tally, spec, groups))
        sections[name] = cells if keep.all() else cells.take(keep)
    return Kept({"main": sections[audited], **sections}, dropped, notices)


def checked_roles(shape: Shape, part: str) -> list[list[str]]:
    """The keys in which a gap costs a part the row. A row is blamed on the first that has one."""
    return [["weighs"], ["label"], shape.audited_roles, [part]]


def gaps_in(cells: Cells, roles: Sequence[str], spec: Spec) -> dict[str, Flags]:
    gap_words = MISSING - {class_key(value_text(value)) for value in spec.classes or ()}
    return {
        role: key.integers() == 0
        if role == "weighs"
        else key.where(lambda text: not text or class_key(text) in gap_words)
        for role in roles
        if (key := cells.keys.get(role)) is not None
    }


def _sections_of(shape: Shape, parts: list[str]) -> list[str]:
    plans = shape.sections.items()
    return [name for part in dict.fromkeys(parts) for name, plan in plans if plan.part == part]


def spelled_groups(tally: Tally, groups: Groups, indices: Sequence[int]) -> set[Group]:
    """The groups, as they are spelled in the table, that were settled as these."""
    chosen = np.flatnonzero(np.isin(groups.index, indices))
    values = ([c.values[code] for code in c.codes[chosen].tolist()] for c in tally.groups)
    return set(zip(*values, strict=True))


def _refusal(
    tally: Tally, cells: Cells, role: str, lost: Flags, groups: Groups, exempt_groups: list[int]
) -> FaultInTally:
    column, values = tally.shape.columns[role], cells.keys[role].take(lost).present()
    words = [value for value in values if class_key(value)]
    hint = f" If {listing(words)} is a real class, list all classes in `classes`." if words else ""
    return FaultInTally(
        "missing_values",
        f"The column {quote(column)} has no value in {rows_phrase(int(cells.count[lost].sum()))}. "
        f"Fill in what is missing, or set `on_missing` to `drop` to leave such rows out.{hint}",
        column,
        role,
        values,
        spelled_groups(tally, groups, exempt_groups),
    )


def _notice(
    roles: list[str], audited: bool, by_group: Counts, tally: Tally, spec: Spec, groups: Groups
) -> Notice:
    worst = int(by_group.argmax())
    count = rows_phrase(int(by_group.sum()))
    where = f"most ({by_group[worst]:,}) in {describe(tuple(enumerate(groups.names[worst])), spec)}"
    if roles == ["weighs"]:
        detail = f"Dropped {count} with a weight of 0 in {quote(tally.shape.weight)}, {where}."
        return Notice("dropped_zero_weights", detail)
    columns = " or ".join(dict.fromkeys(quote(tally.shape.columns[role]) for role in roles))
    if roles == ["label"]:
        return Notice(
            "dropped_missing_labels",
            f"Dropped {count} with no label in {columns}, {where}. The result covers only people "
            "whose outcome is known.",
        )
    if audited:
        return Notice(
            "dropped_missing_predictions",
            f"Dropped {count} with no prediction in {columns}, {where}. A model that skips hard "
            "cases looks better than it is.",
        )
    section = "the trade-off" if roles == ["score"] else "the comparison with that column"
    return Notice(
        "dropped_from_section",
        f"Left {count} with no value in {columns} out of {section}, {where}.",
    )
