"""Resolve a tally's groups: merge spellings, add the expected, and take out the excluded."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from math import prod

import numpy as np

from bop_audit.arrays import Counts, Flags, count_by, distinct
from bop_audit.errors import spec_error
from bop_audit.schemas.members import GroupValues
from bop_audit.schemas.spec import Spec
from bop_audit.tables.cleaning.spellings import Levels, bin_names, resolve_levels
from bop_audit.tables.faults import quote, rows_phrase
from bop_audit.tally.cleaned import Group, Notice
from bop_audit.tally.coded import Coded, in_order, recode
from bop_audit.tally.raw import Tally

# Some attributes, by position, each with a value.
Pattern = tuple[tuple[int, str | None], ...]
EXCLUDED = -1  # in place of a group's index
_MOST_STEPS = 2_000_000


@dataclass(frozen=True)
class Groups:
    names: list[Group]
    index: Counts  # for each group as spelled: into `names`, or `EXCLUDED`
    rows_excluded: int
    excluded: int
    unobserved: int
    reported: dict[str, Group]  # by envy role, unless the group is excluded
    notices: list[Notice]
    fallback: Flags  # which of `names` keep the generic model
    levels: list[Levels]  # of the attributes
    # A cell is a group that is no fallback, with one value of each column of `explore`.
    cell_index: Counts  # for each group as spelled: its cell, or `EXCLUDED`
    cell_values: list[Coded]  # for each column of `groups` and `explore`

    @property
    def spelled_fallback(self) -> Flags:
        return np.append(self.fallback, False)[self.index]


def resolve_groups(tally: Tally, spec: Spec) -> Groups:
    main, spelled = tally.sections["main"], len(tally.groups[0].codes)
    rows = count_by(main.group, main.count, spelled)
    levels = [
        resolve_levels(
            item,
            role,
            raw.values,
            count_by(raw.codes, rows, len(raw.values)).tolist(),
            spec.spellings,
        )
        for item, role, raw in zip(
            tally.shape.attributes, tally.shape.group_roles, tally.groups, strict=True
        )
    ]
    grouping = tally.shape.grouping
    explored = [_column(levels[at], tally.groups[at], []) for at in range(grouping, len(levels))]
    notices = [notice for level in levels for notice in level.notices]
    levels = levels[:grouping]
    expected = _patterns(spec.expected_groups, levels, "/expected_groups")
    exclusions = _patterns(spec.exclude_groups, levels, "/exclude_groups")
    columns = [
        _column(level, raw, [group[position][1] for group in expected])
        for position, (level, raw) in enumerate(zip(levels, tally.groups, strict=False))
    ]
    group, examples = distinct([column.codes for column in columns])
    columns = [column.take(examples) for column in columns]
    excluded, unmatched = _match(columns, exclusions)
    if excluded[group[spelled:]].any():
        raise spec_error(
            "A group is in both `expected_groups` and `exclude_groups`: remove it from one.",
            f"/expected_groups/{excluded[group[spelled:]].argmax()}",
        )
    index = np.where(excluded, EXCLUDED, np.cumsum(~excluded) - 1)[group[:spelled]]
    columns = [column.take(~excluded) for column in columns]
    values = (np.array(column.values, dtype=object)[column.codes].tolist() for column in columns)
    names = list(zip(*values, strict=True))
    notices += _null_notices(tally, levels, np.where(index < 0, 0, rows))
    notices += _unmatched("unmatched_exclusion", "exclude_groups", unmatched, spec)
    fallback, unmatched = _match(
        columns, _patterns(spec.fallback_groups, levels, "/fallback_groups")
    )
    notices += _unmatched("unmatched_fallback", "fallback_groups", unmatched, spec)
    judged = np.where(np.append(fallback, True)[index], EXCLUDED, index)
    cell_index, cell_values = _cells(judged, columns, explored, fallback)
    return Groups(
        names=names,
        index=index,
        rows_excluded=round(main.people[index[main.group] < 0].sum()),
        excluded=int(excluded.sum()),
        unobserved=_combinations([set(c.present()) for c in columns], exclusions) - len(names),
        reported=_reported(tally, spec, levels, exclusions),
        notices=notices,
        fallback=fallback,
        levels=levels,
        cell_index=cell_index,
        cell_values=cell_values,
    )


def require_a_judged_group(groups: Groups) -> None:
    if groups.fallback.all():
        raise spec_error(
            "`fallback_groups` names every group, so nobody would get the personalized model and "
            "there is nothing to audit. Leave out the groups that are to get it.",
            "/fallback_groups",
        )


def _cells(
    index: Counts, columns: list[Coded], explored: list[Coded], fallback: Flags
) -> tuple[Counts, list[Coded]]:
    kept = np.flatnonzero(index != EXCLUDED)
    cell_index = index.copy()
    if not explored:  # a group that was expected and is absent is a cell too
        cell_index[kept] = (np.cumsum(~fallback) - 1)[index[kept]]
        return cell_index, [column.take(~fallback) for column in columns]
    numbers, examples = distinct([index[kept], *(column.codes[kept] for column in explored)])
    cell_index[kept], examples = numbers, kept[examples]
    values = [column.take(index[examples]) for column in columns]
    return cell_index, values + [column.take(examples) for column in explored]


def _unmatched(code: str, member: str, patterns: list[Pattern], spec: Spec) -> list[Notice]:
    shown = "; ".join(describe(pattern, spec) for pattern in patterns[:5])
    detail = f"No row matches these `{member}`: {shown}. Check their spelling."
    return [Notice(code, detail)] if patterns else []


def describe(pattern: Pattern, spec: Spec) -> str:
    return ", ".join(f"{quote(spec.attributes[at])} = {quote(value)}" for at, value in pattern)


def _pattern(group: GroupValues, levels: Sequence[Levels], pointer: str) -> Pattern:
    return tuple(
        (position, level.name_of(group[level.attribute.column], pointer))
        for position, level in enumerate(levels)
        if level.attribute.column in group
    )


def _patterns(groups: list[GroupValues], levels: Sequence[Levels], pointer: str) -> list[Pattern]:
    return [_pattern(group, levels, f"{pointer}/{at}") for at, group in enumerate(groups)]


def _column(level: Levels, raw: Coded, expected: list[str | None]) -> Coded:
    bins = level.attribute.bins
    order = [*bin_names(bins), None] if bins else in_order([*level.names, *expected])
    codes = np.concatenate([recode(level.names, order)[raw.codes], recode(expected, order)])
    return Coded(order, codes)


def _match(columns: Sequence[Coded], patterns: Sequence[Pattern]) -> tuple[Flags, list[Pattern]]:
    """The groups that some pattern matches, and the patterns that match no group."""
    size = len(columns[0].codes)
    matched, unmatched = np.zeros(size, dtype=bool), []
    by_attributes = defaultdict(list)
    for pattern in patterns:
        by_attributes[tuple(position for position, _ in pattern)].append(pattern)
    for positions, alike in by_attributes.items():
        stacked = []
        for at, position in enumerate(positions):
            column = columns[position]
            code = {value: code for code, value in enumerate(column.values)}
            wanted = [code.get(pattern[at][1], len(code)) for pattern in alike]
            stacked.append(np.concatenate([column.codes, wanted]))
        ids = distinct(stacked).numbers
        matched |= np.isin(ids[:size], ids[size:])
        used = np.isin(ids[size:], ids[:size])
        unmatched += [pattern for pattern, hit in zip(alike, used, strict=True) if not hit]
    return matched, unmatched


def _combinations(levels: Sequence[set[str | None]], exclusions: Sequence[Pattern]) -> int:
    """Count the combinations of levels that no exclusion matches, without listing them."""
    steps = 0

    @cache
    def count(position: int, patterns: frozenset[Pattern]) -> int:
        nonlocal steps
        if not patterns or () in patterns:
            return 0 if patterns else prod(map(len, levels[position:]))
        branches, later = defaultdict(set), set()
        for pattern in patterns:
            if pattern[0][0] == position:
                branches[pattern[0][1]].add(pattern[1:])
            else:
                later.add(pattern)
        steps += len(patterns) + len(branches) * len(later)
        if steps > _MOST_STEPS:
            raise spec_error(
                "`exclude_groups` overlap in too many ways: name every attribute in each.",
                "/exclude_groups",
            )
        others = (len(levels[position]) - len(branches)) * count(position + 1, frozenset(later))
        return others + sum(count(position + 1, frozenset(b | later)) for b in branches.values())

    return count(0, frozenset(p for p in exclusions if all(v in levels[at] for at, v in p)))


def _reported(
    tally: Tally, spec: Spec, levels: Sequence[Levels], exclusions: Sequence[Pattern]
) -> dict[str, Group]:
    reported: dict[str, Group] = {}
    for role, column in tally.shape.envy_roles.items():
        assert spec.envy
        pattern = _pattern(spec.envy.columns[column], levels, "/envy/columns")
        group = tuple(value for _, value in pattern)
        if group in reported.values():
            raise spec_error(
                f"Two envy columns stand for {describe(pattern, spec)}: keep one.", "/envy/columns"
            )
        if not any(all(group[at] == value for at, value in other) for other in exclusions):
            reported[role] = group
    return reported


def _null_notices(tally: Tally, levels: Sequence[Levels], rows: Counts) -> list[Notice]:
    notices = []
    for level, raw in zip(levels, tally.groups, strict=False):
        if None in level.names:
            count = int(rows[Coded(level.names, raw.codes).where(lambda name: name is None)].sum())
            detail = (
                f"The column {quote(level.attribute.column)} is empty in {rows_phrase(count)}. "
                "They are audited under a value of their own, null."
            )
            notices += [Notice("null_group", detail)] * (count > 0)
    return notices
