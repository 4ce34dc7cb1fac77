"""Rows with no label, prediction or score: refuse them, or drop them on the record."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bop_audit.schemas.spec import Spec
from bop_audit.tables.class_names import class_key
from bop_audit.tables.cleaning.groups import Groups, describe
from bop_audit.tables.faults import Misfit, listing, quote, rows_phrase
from bop_audit.tables.values import MISSING, value_text
from bop_audit.tally.arrays import Mask, total
from bop_audit.tally.cleaned import Counts, Group, Notice
from bop_audit.tally.raw import Cells, Tally


@dataclass(frozen=True)
class Kept:
    """The sections in settled groups, without excluded and dropped rows."""

    sections: dict[str, Cells]
    rows_dropped: Counts
    notices: list[Notice]


def drop_gaps(tally: Tally, spec: Spec, groups: Groups) -> Kept:
    shape, size = tally.shape, len(groups.names)
    gaps = MISSING - {class_key(value_text(value)) for value in spec.classes or ()}
    # Envy and the trade-off stand beside the audit, so their gaps cost the audit no row.
    needed = ["label"] * (shape.label is not None) + (shape.model_roles or ["score"])
    audited = "main" if shape.model_roles else "score"
    sections, notices = {}, []
    dropped = np.zeros(size, dtype=np.int64)
    for name in dict.fromkeys(
        [audited, *groups.reported, *(["score"] * (shape.score is not None))]
    ):
        cells = tally.sections[name]
        cells = replace(cells, group=groups.index[cells.group])
        keep = cells.group >= 0
        spared = [-1]
        if name in groups.reported and groups.reported[name] in groups.names:
            spared.append(groups.names.index(groups.reported[name]))  # nobody envies themselves
        for roles in (["label"], shape.model_roles, [name]):
            absent = {
                role: cells.keys[role].where(lambda value: class_key(value) in gaps or not value)
                for role in roles
                if role in cells.keys
            }
            lost = keep & np.logical_or.reduce([np.zeros_like(keep), *absent.values()])
            keep &= ~lost
            if not lost.any() or not (name == audited or roles == [name]):
                continue
            lost &= ~np.isin(cells.group, spared)
            if lost.any() and spec.on_missing == "error":
                role = next(role for role in absent if (absent[role] & lost).any())
                raise _refusal(tally, cells, role, absent[role] & lost, groups, spared)
            by_group = total(cells.group[lost], cells.count[lost], size)
            if roles[0] in needed:
                dropped += by_group
            if lost.any():
                notices.append(_notice(roles, roles[0] in needed, by_group, tally, spec, groups))
        sections[name] = cells if keep.all() else cells.take(keep)
    return Kept({"main": sections[audited], **sections}, dropped, notices)


def spelled_groups(tally: Tally, groups: Groups, indices: Sequence[int]) -> set[Group]:
    chosen = np.flatnonzero(np.isin(groups.index, indices))
    values = ([c.values[code] for code in c.codes[chosen].tolist()] for c in tally.groups)
    return set(zip(*values, strict=True))


def _refusal(
    tally: Tally, cells: Cells, role: str, lost: Mask, groups: Groups, spared: list[int]
) -> Misfit:
    column, values = tally.shape.columns[role], cells.keys[role].take(lost).present()
    words = [value for value in values if class_key(value)]
    hint = f" If {listing(words)} is a real class, list all classes in `classes`." if words else ""
    return Misfit(
        "missing_values",
        f"The column {quote(column)} has no value in {rows_phrase(int(cells.count[lost].sum()))}. "
        f"Fill in what is missing, or set `on_missing` to `drop` to leave such rows out.{hint}",
        column,
        role,
        values,
        spelled_groups(tally, groups, spared),
    )


def _notice(
    roles: list[str], audited: bool, by_group: Counts, tally: Tally, spec: Spec, groups: Groups
) -> Notice:
    columns = " or ".join(dict.fromkeys(quote(tally.shape.columns[role]) for role in roles))
    worst = int(by_group.argmax())
    count = rows_phrase(int(by_group.sum()))
    where = f"most ({by_group[worst]:,}) in {describe(tuple(enumerate(groups.names[worst])), spec)}"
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
    section = "the trade-off" if roles == ["score"] else "that envy comparison"
    return Notice(
        "dropped_from_section",
        f"Left {count} with no value in {columns} out of {section}, {where}.",
    )
