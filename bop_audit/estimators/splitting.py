"""Which rows are held out. The outcome plays no part: halves that are stratified by it share each
group's chance base rate, and a useless attribute then looks useful."""

from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bop_audit.arrays import Counts
from bop_audit.errors import data_error
from bop_audit.estimators.models import Frame
from bop_audit.explain.wording import counted, group_name
from bop_audit.schemas.members import GroupValues
from bop_audit.schemas.rollout import RolloutAttribute
from bop_audit.schemas.spec import Spec
from bop_audit.tables.assigning import Assignment, assign
from bop_audit.tables.class_names import class_key
from bop_audit.tables.local import local_limits


def groups_of(frame: Frame, spec: Spec) -> Assignment:
    attributes = [
        RolloutAttribute(column=each, bins=None, values=[])
        if isinstance(each, str)
        else RolloutAttribute(column=each.column, bins=each.bins, values=[])
        for each in spec.groups
    ]
    table = frame.select(spec.attributes).to_native()
    return assign(table, attributes, spec.spellings, {}, local_limits(None))


def held_out(frame: Frame, groups: Assignment, spec: Spec, share: float, seed: int | None) -> Any:
    """A mask of about this share of each group's rows, with no subject or cluster on both sides."""
    unit = _units(frame, spec)
    # A unit with rows in several groups counts for the smallest, which can least spare it.
    by_size = np.argsort(np.argsort(np.bincount(groups.of_row), kind="stable"))
    stratum = np.full(unit.max() + 1, len(by_size))
    np.minimum.at(stratum, unit, by_size[groups.of_row])
    order = np.random.default_rng(seed).permutation(len(stratum))
    order = order[np.argsort(stratum[order], kind="stable")]
    is_held = np.zeros(len(stratum), dtype=bool)
    for units in np.split(order, np.flatnonzero(np.diff(stratum[order])) + 1):
        is_held[units[: max(1, min(round(share * len(units)), len(units) - 1))]] = True
    _require_both_sides(is_held[unit], groups, spec)
    return is_held[unit]


def _units(frame: Frame, spec: Spec) -> Counts:
    """Rows that share a subject or a cluster, directly or through other rows, get one number."""
    rows = len(frame)
    unit = np.arange(rows)
    for column in filter(None, (spec.columns.subject, spec.columns.cluster)):
        ids = _codes(frame[column])
        links = coo_array((np.ones(rows), (unit, rows + ids)), shape=(2 * rows, 2 * rows))
        joined = connected_components(links, directed=False)[1]
        unit = np.unique(joined[unit], return_inverse=True)[1]
    return unit


def _codes(ids: nw.Series[Any]) -> Counts:
    keys = [class_key(str(value)) for value in ids.to_list()]
    return np.unique(keys, return_inverse=True)[1]


def _require_both_sides(is_held: Any, groups: Assignment, spec: Spec) -> None:
    rows = np.bincount(groups.of_row)
    held = np.bincount(groups.of_row, is_held)
    for at in np.flatnonzero((held == 0) | (held == rows)):
        group = dict(zip(spec.attributes, groups.groups[at], strict=True))
        if not any(_matches(group, left) for left in (*spec.exclude_groups, *spec.fallback_groups)):
            in_units = " in one subject or cluster" * bool(rows[at] > 1)
            raise data_error(
                "group_too_small",
                f"The group {group_name(group)} has {counted(int(rows[at]), 'row')}{in_units}, too "
                "few to both train on and audit. Merge it with another, use wider bins, or pass "
                f"`fallback_groups=[{group}]`, so that it keeps the generic model.",
            )


def _matches(group: Mapping[str, str | None], pattern: GroupValues) -> bool:
    return all(class_key(str(group[name])) == class_key(str(pattern[name])) for name in pattern)
