"""Limits on what a table holds. They are checked while it is read, to keep memory level."""

from collections.abc import Mapping, Sequence

import polars as pl

from bop_audit.arrays import distinct
from bop_audit.errors import Invalid, data_error
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.tables.class_names import class_key, is_fraction, scores_as_classes
from bop_audit.tables.faults import FaultInTally, quote
from bop_audit.tables.values import MISSING, likeness, tidy
from bop_audit.tally.coded import Coded
from bop_audit.tally.raw import Tally
from bop_audit.tally.shape import Shape


def max_cells(limits: InputLimits) -> int:
    return max(2**23, 16 * limits.max_groups)


def check_counted(groups: Mapping[str, pl.Series], shape: Shape, limits: InputLimits) -> None:
    """Refuse a column of ids before its values become Python strings, which stalls a server."""
    most = _with_spellings(limits.max_groups)
    for role, values in groups.items():
        if len(values) > most and values.n_unique() > most:
            raise too_many_groups(shape.columns[role], limits)


def _check_values(tally: Tally, limits: InputLimits) -> None:
    """Refuse a column with too many values, or with one that is too long."""
    shape = tally.shape
    _check_keys(dict(zip(shape.group_roles, tally.groups, strict=True)), shape, limits)
    for cells in tally.sections.values():
        _check_keys(cells.keys, shape, limits)


def _check_keys(keys: Mapping[str, Coded], shape: Shape, limits: InputLimits) -> None:
    for role, column in shape.columns.items():
        if role in shape.numbered_keys or role not in keys:
            continue
        values = keys[role].values
        if role.startswith("group"):
            if len(values) > _with_spellings(limits.max_groups):
                raise too_many_groups(column, limits)
        elif len(values) > limits.max_classes:
            _check_classes(values, role, column, limits)
        most = limits.max_value_length
        if long := [value for value in values if value and len(value) > most]:
            raise FaultInTally(
                "value_too_long",
                f"The column {quote(column)} has a value that is longer than the limit of "
                f"{most:,} characters. Shorten it, or look for an unclosed quote.",
                column,
                role,
                long,
            )


def check_size(tally: Tally, limits: InputLimits) -> None:
    shape = tally.shape
    if tally.rows > limits.max_rows:
        raise too_many_rows(limits.max_rows, shape.count)
    _check_values(tally, limits)
    spelled = len(tally.groups[0].codes)
    if spelled > limits.max_groups and (
        spelled > _with_spellings(limits.max_groups) or _fewest_groups(tally) > limits.max_groups
    ):
        raise too_many_groups(widest_attribute(tally), limits)
    if tally.cells > max_cells(limits):
        raise data_error(
            "too_many_cells",
            f"Groups, classes and scores occur in over {max_cells(limits):,} combinations. "
            "Use fewer attributes, classes or envy columns.",
        )


def widest_attribute(tally: Tally) -> str:
    levels = [len(column.values) for column in tally.groups]
    return tally.shape.attributes[levels.index(max(levels))].column


def too_many_groups(column: str, limits: InputLimits) -> Invalid:
    return data_error(
        "too_many_groups",
        f"The table has more than the limit of {limits.max_groups:,} groups, and the column "
        f"{quote(column)} has the most values. Leave ids out of `groups`, and give numbers `bins`.",
        column,
    )


def _with_spellings(limit: int) -> int:
    """Limits apply to cleaned values, so raw ones get some room for other spellings."""
    return 2 * limit + 1000


def _fewest_groups(tally: Tally) -> int:
    """The number of groups if all spellings that may be one value are merged."""
    columns = [
        column.mapped(lambda value: likeness(tidy(value) or "")).codes for column in tally.groups
    ]
    return len(distinct(columns).examples)


def _check_classes(
    values: Sequence[str | None], role: str, column: str, limits: InputLimits
) -> None:
    room = _with_spellings(limits.max_classes)
    classes = {class_key(value) for value in values[:room]} - MISSING
    # Yes and no have several spellings, which only the whole table can settle.
    if len(values) <= room and len(classes) <= max(limits.max_classes, 10):
        return
    if any(map(is_fraction, classes)) and role != "split":
        fractions = [value for value in values if value and ("." in value or "," in value)]
        raise scores_as_classes(column, role, fractions)
    raise too_many_classes(column, limits)


def too_many_classes(column: str, limits: InputLimits) -> Invalid:
    return data_error(
        "too_many_classes",
        f"The column {quote(column)} has more than the limit of {limits.max_classes:,} classes. "
        "Check that it is the right column; for amounts, use a `metric` such as `squared_error`.",
        column,
    )


def too_many_rows(limit: int, column: str | None) -> Invalid:
    detail = f"The table stands for more than the limit of {limit:,} rows: audit a sample of it."
    return data_error("too_many_rows", detail, column)
