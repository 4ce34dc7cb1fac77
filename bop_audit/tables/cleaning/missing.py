"""Rows with no label, prediction, score or weight: refuse them, or drop them on the record."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bop_audit.arrays import Counts, Flags, Floats, count_by, sum_by
from bop_audit.schemas.layout_checks import EXPERIMENT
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
    rows_dropped: Counts  # by group, for a missing value or a weight of 0
    rows_missing: Counts  # those with a missing value
    mass_dropped: Floats
    notices: list[Notice]


def drop_missing(tally: Tally, spec: Spec, groups: Groups) -> Kept:
    shape, size = tally.shape, len(groups.names)
    _require_weights(tally, groups)
    # A trade-off without models is the audit itself. Beside models it is an extra, like envy, and
    # a missing value in an extra's column costs the audit no row.
    audited = "main" if shape.models else "score"
    parts = {audited, *groups.reported, *shape.without_roles.values(), "score"}
    sections, notices = {}, []
    dropped, missing = np.zeros((2, size), dtype=np.int64)
    mass = np.zeros(size)
    for name, plan in shape.sections.items():
        if plan.counts_rows and plan.part not in parts:
            continue
        cells = tally.sections[name]
        group = groups.index[cells.group]
        keep = group != EXCLUDED
        for roles in checked_roles(shape, plan.part):
            absent = missing_in(cells, roles, spec)
            lost = keep & np.logical_or.reduce([np.zeros_like(keep), *absent.values()])
            keep &= ~lost
            # Several sections count the same rows, and only one of them reports each.
            is_censored = shape.has_follow_up and roles == ["weighs"]
            if is_censored or not (lost.any() and (name == audited or roles == [name])):
                continue
            lost &= ~np.isin(group, _exempt(groups, name))
            if not lost.any():
                continue
            if spec.on_missing == "error" and roles != ["weighs"]:
                role = next(role for role in absent if (absent[role] & lost).any())
                raise _refusal(tally, spec, groups, cells.take(absent[role] & lost), role)
            by_group = count_by(group[lost], cells.count[lost], size)
            if name == audited:
                dropped += by_group
                missing += by_group * (roles != ["weighs"])
                mass += sum_by(group[lost], cells.mass[lost], size)
            notices.append(_notice(roles, name == audited, by_group, tally, spec, groups))
        sections[name] = cells if keep.all() else cells.take(keep)
    return Kept({"main": sections[audited], **sections}, dropped, missing, mass, notices)


def checked_roles(shape: Shape, part: str) -> list[list[str]]:
    """The keys in which a missing value costs a part the row. The first one takes the blame."""
    return [["weighs"], ["label"], shape.audited_roles, [part]]


def missing_in(cells: Cells, roles: Sequence[str], spec: Spec) -> dict[str, Flags]:
    words = MISSING - {class_key(value_text(value)) for value in spec.classes or ()}
    return {
        role: key.integers() <= 0
        if role == "weighs"
        else key.where(lambda text: not text or class_key(text) in words)
        for role in roles
        if (key := cells.keys.get(role)) is not None
    }


def spelled_groups(tally: Tally, groups: Groups, indices: Sequence[int]) -> set[Group]:
    """The groups, as they are spelled in the table, that were resolved to these."""
    chosen = np.flatnonzero(np.isin(groups.index, indices))
    values = ([c.values[code] for code in c.codes[chosen].tolist()] for c in tally.groups)
    return set(zip(*values, strict=True))


def _exempt(groups: Groups, role: str) -> list[int]:
    """The groups for which a column may be empty."""
    exempt = [EXCLUDED]
    if groups.reported.get(role) in groups.names:  # nobody envies themselves
        exempt.append(groups.names.index(groups.reported[role]))
    return exempt


def _require_weights(tally: Tally, groups: Groups) -> None:
    main, column = tally.sections["main"], tally.shape.weight
    if column is None:
        return
    empty = (main.keys["weighs"].integers() < 0) & (groups.index[main.group] != EXCLUDED)
    if empty.any():
        raise FaultInTally(
            "invalid_weight",
            f"The column {quote(column)} has no weight in "
            f"{rows_phrase(int(main.count[empty].sum()))}. Give each row its sampling weight; only "
            "`exclude_groups` may do without.",
            column,
            "weighs",
            [None],
            spelled_groups(tally, groups, [EXCLUDED]),
        )


def _refusal(tally: Tally, spec: Spec, groups: Groups, lost: Cells, role: str) -> FaultInTally:
    shape, values, exempt = tally.shape, lost.keys[role].present(), _exempt(groups, role)
    if role == "personalized" or role in shape.further_roles:
        exempt += np.flatnonzero(groups.fallback).tolist()
    hint = ""
    if words := [value for value in values if class_key(value)]:
        hint = f" If {listing(words)} is a real class, list all classes in `classes`."
    if spec.is_long:
        hint = f" Each {quote(spec.join_on)} needs a row for each of the two models."
    elif shape.label is None and not shape.has_arms:
        hint = f" Where each person got one model, as in an A/B test, write {EXPERIMENT}."
    whose = f" of the {role} model" * (spec.is_long and role in spec.models)
    return FaultInTally(
        "missing_values",
        f"The column {quote(shape.columns[role])} has no value{whose} in "
        f"{rows_phrase(int(lost.count.sum()))}. Add the real values, never a stand-in such as 0. "
        "If they are missing purely by chance, set `on_missing` to `drop` to leave such rows "
        f"out.{hint}",
        shape.columns[role],
        role,
        values,
        spelled_groups(tally, groups, exempt),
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
