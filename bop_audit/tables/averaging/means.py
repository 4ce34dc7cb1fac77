"""Tally some people, given all of their rows: each person's means, and each row as a share."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from bop_audit.arrays import Counts, Flags, Floats, binary_size, distinct, sum_by
from bop_audit.metrics.definition import Condition
from bop_audit.metrics.row_losses import loss_on_rows
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.schemas.spec import Spec
from bop_audit.tables.averaging.spill import PERSON
from bop_audit.tables.cleaning.fallback import with_generic_keys
from bop_audit.tables.cleaning.groups import Groups
from bop_audit.tables.cleaning.missing import checked_roles, missing_in
from bop_audit.tables.cleaning.resolved import Resolved, resolve
from bop_audit.tables.counting.batches import count_rows
from bop_audit.tables.counting.decimal_marks import DecimalMarks
from bop_audit.tables.counting.expressions import key_expressions
from bop_audit.tables.faults import ROWS_SHOWN, quote, row_error
from bop_audit.tables.shaping import conditions_on, shape_of
from bop_audit.tables.size_limits import check_size
from bop_audit.tables.values import coded
from bop_audit.tally.cleaned import Notice
from bop_audit.tally.coded import Coded
from bop_audit.tally.raw import PEOPLE_SPAN, Tally, assemble, combine, number_groups
from bop_audit.tally.sections import Cells, constant_gain_sums, no_cells, stack
from bop_audit.tally.shape import (
    PERSON_IN_A_GROUP,
    WEIGHT_BITS,
    WHOLE_PERSON,
    LabelReading,
    Shape,
    by_cluster,
)


@dataclass(frozen=True)
class Rules:
    """What the whole table resolved."""

    spec: Spec
    spelled: tuple[Coded, ...]
    groups: Groups
    meaning: Resolved  # of labels and predictions; it has no sections

    @staticmethod
    def of(first_pass: Tally, spec: Spec) -> "Rules":
        groups, _, resolved = resolve(first_pass, spec)
        meaning = replace(resolved, shape=shape_of(spec), sections={})
        return Rules(spec, first_pass.groups, groups, meaning)


def averaged(
    first_pass: Tally, people: Iterable[pl.DataFrame], spec: Spec, limits: InputLimits
) -> Tally:
    """`first_pass` counted the same rows as `people` yields."""
    shape = shape_of(spec)
    sections = {name: no_cells(plan.keys, plan.sums) for name, plan in shape.sections.items()}
    whole = Tally(shape, first_pass.groups, sections, first_pass.notices)
    if first_pass.rows:
        rules = Rules.of(first_pass, spec)
        for rows in people:
            whole = combine([whole, tally_people(rows, rules, limits)])
            check_size(whole, limits)
    return whole


@dataclass(frozen=True)
class _Units:
    """The rows, sorted into observations of one scope."""

    scope: int
    of_row: Counts
    size: Floats  # each observation's rows, gaps aside
    weight: Floats | None  # the mean weight of those


def tally_people(rows: pl.DataFrame, rules: Rules, limits: InputLimits) -> Tally:
    shape = rules.meaning.shape
    lines = _as_cells(rows, rules)
    kept = _complete(lines, "main" if shape.models else "score", rules)
    group = rules.groups.index[lines.group]
    audited = kept & (group >= 0)
    person = distinct([rows[name].to_numpy() for name in PERSON]).numbers
    if shape.cluster is not None:
        _require_one_cluster(rows, person, lines.keys["cluster"], audited, shape)
    weights = rows["weight"].to_numpy() if shape.weight is not None else None
    in_group = _units(PERSON_IN_A_GROUP, distinct([person, group + 1]).numbers, kept, weights)
    whole = _units(WHOLE_PERSON, person, audited, weights)

    shares = {"share": np.where(kept, 1 / np.maximum(in_group.size, 1)[in_group.of_row], 1)}
    if weights is not None and in_group.weight is not None:
        shares["weight"] = np.where(kept, in_group.weight[in_group.of_row], weights)
    with_shares = rows.with_columns(
        pl.Series(name, each, nan_to_null=True) for name, each in shares.items()
    )
    counted_groups, counted = count_rows(with_shares, shape, DecimalMarks(), limits)
    groups, (of_spelled, of_counted) = number_groups([rules.spelled, counted_groups])
    sections = {name: replace(c, group=of_counted[c.group]) for name, c in counted.items()}

    lines_here = replace(lines, group=of_spelled[lines.group])
    plans = {n: plan for n, plan in shape.sections.items() if plan.part == "people"}
    parts = {name: [no_cells(plan.keys, plan.sums)] for name, plan in plans.items()}
    reading = rules.meaning.label_reading
    for question, used, before, after in _losses(rows, lines, audited, rules):
        for units in (in_group, whole):
            means = _means(lines_here, units, question, used, before, after)
            means.keys["reading"] = Coded([reading], 0 * means.count)
            for name, plan in plans.items():
                parts[name].append(means.merged(plan.keys, plan.sums))
    sections |= {name: stack(each) for name, each in parts.items()}
    cell = rules.groups.cell_index[lines.group]
    notices = _spanning(person[audited], group[audited], cell[audited])
    return assemble(shape, groups, sections, notices)


def _as_cells(rows: pl.DataFrame, rules: Rules) -> Cells:
    """A cell for each row, so that the rules for cleaning cells apply to them."""
    shape, expressions = rules.meaning.shape, key_expressions(rules.meaning.shape)
    parts = ["main", *shape.further_roles, "score", by_cluster("main")]
    names = [key for part in parts if part in shape.sections for key in shape.sections[part].keys]
    names = [*shape.group_roles, *dict.fromkeys(names)]
    frame = rows.select(expressions.get(name, pl.col(name)).alias(name) for name in names)
    keys = {name: coded(frame[name], name) for name in names}
    attributes = [keys.pop(role) for role in shape.group_roles]
    _, (of_spelled, of_row) = number_groups([rules.spelled, attributes])
    lines = Cells(of_spelled.argsort()[of_row], keys, np.ones(rows.height, dtype=np.int64), {})
    fallback = rules.groups.spelled_fallback[lines.group]
    return with_generic_keys(lines, fallback, shape) if fallback.any() else lines


def _complete(lines: Cells, part: str, rules: Rules) -> Flags:
    roles = [role for some in checked_roles(rules.meaning.shape, part) for role in some]
    return ~np.asarray(np.any([*missing_in(lines, roles, rules.spec).values()], axis=0))


def _units(scope: int, of_row: Counts, kept: Flags, weights: Floats | None) -> _Units:
    size = sum_by(of_row, kept.astype(float))
    weight = None if weights is None else sum_by(of_row, weights * kept) / np.maximum(size, 1)
    return _Units(scope, of_row, size, weight)


def _losses(
    rows: pl.DataFrame, lines: Cells, audited: Flags, rules: Rules
) -> Iterator[tuple[str, Flags, Floats, Floats]]:
    """Each question, with the rows that it uses and the two losses on every row."""
    shape, fallback = rules.meaning.shape, rules.groups.spelled_fallback[lines.group]
    further = [*rules.groups.reported, *shape.without_roles.values()]
    for baseline in [*shape.audited_roles[:1], *further] if audited.any() else ():
        rows_of_part = audited
        if baseline in further:
            rows_of_part = audited & ~fallback & _complete(lines, baseline, rules)
        for question, condition in conditions_on(rules.spec, baseline).items():
            if not rules.meaning.can_answer(condition):
                continue
            if condition.metric.row_loss:
                used = rows_of_part
                before, after = (
                    _row_loss(rows, lines, role, condition, rules.meaning)
                    for role in (baseline, "personalized")
                )
            else:
                used, before, after = rules.meaning.priced(lines, baseline, condition)
            after = np.where(fallback, before, after)
            yield f"{baseline}:{question}", used & rows_of_part, before, after


def _row_loss(
    rows: pl.DataFrame, lines: Cells, role: str, condition: Condition, meaning: Resolved
) -> Floats:
    def read_as(reading: LabelReading) -> Floats:
        return rows.select(loss_on_rows(condition.metric, role, reading)).to_series().to_numpy()

    if meaning.labels_are_numbers:
        return read_as("number")
    return np.where(meaning.is_positive(lines), read_as("positive"), read_as("negative"))


def _means(
    lines: Cells, units: _Units, question: str, used: Flags, before: Floats, after: Floats
) -> Cells:
    """A cell for each observation, which lies in the group and the cluster of one of its rows."""
    at = np.flatnonzero(used)
    unit, examples = distinct([units.of_row[at]])
    rows, example, ones = np.bincount(unit), at[examples], np.ones(len(examples), dtype=np.int64)
    before, after, gain = (
        sum_by(unit, each[at]) / rows for each in (before, after, before - after)
    )
    keys = {
        "question": Coded([question], 0 * ones),
        "scope": Coded([str(units.scope)], 0 * ones),
        "gain_bin": Coded.of_integers(binary_size(gain)),
    }
    if "cluster" in lines.keys:
        keys["cluster"] = lines.keys["cluster"].take(example)
    weights = {}
    if units.weight is not None:
        weight = units.weight[units.of_row[example]]
        keys["weight_bin"] = Coded.of_integers(binary_size(weight, WEIGHT_BITS))
        weights = {"weight": weight, "weight.squares": weight**2, "weight.highest": weight}
    sums = constant_gain_sums(ones, weights, before, after, gain)
    return Cells(lines.group[example], keys, ones, sums)


def _require_one_cluster(
    rows: pl.DataFrame, person: Counts, cluster: Coded, audited: Flags, shape: Shape
) -> None:
    at = np.flatnonzero(audited)
    unit, examples = distinct([person[at]])
    moved = np.isin(unit, unit[cluster.codes[at] != cluster.codes[at[examples]][unit]])
    if moved.any():
        raise row_error(
            "person_in_several_clusters",
            f"Some person has rows in two clusters of the column {quote(shape.cluster)}, so those "
            "clusters are not independent. Give each person one cluster, such as their first.",
            shape.cluster,
            rows["row"].gather(at[moved]).drop_nulls().sort().head(ROWS_SHOWN).to_list(),
        )


def _spanning(person: Counts, group: Counts, cell: Counts) -> tuple[Notice, ...]:
    people, in_groups, in_cells = (
        len(distinct([person, *more]).examples) for more in ([], [group], [group, cell])
    )
    details = (
        "Some people have rows in more than one group, and are counted once in each. The overall "
        "gain counts everybody once. Slices would count such people twice, so there are none.",
        "Some people's rows differ in a column of `explore`. Slices would split such people, so "
        "there are none. Explore only columns that stay the same for a person.",
    )
    found = (in_groups > people, in_cells > in_groups)
    return tuple(
        Notice(*each[:2]) for each in zip(PEOPLE_SPAN, details, found, strict=True) if each[2]
    )
