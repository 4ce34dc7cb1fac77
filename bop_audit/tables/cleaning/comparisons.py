"""Set the personalized model against a baseline column, once classes are resolved."""

from dataclasses import replace

import numpy as np

from bop_audit.arrays import Amounts, Codes, Flags, count_by, sum_by
from bop_audit.metrics.definition import Condition, Rows
from bop_audit.schemas.spec import Spec
from bop_audit.tables.cleaning.design import Sample
from bop_audit.tables.cleaning.doubts.evidence import Numbers
from bop_audit.tables.cleaning.layouts import follow_up_of
from bop_audit.tables.cleaning.outcomes import people_by_label
from bop_audit.tables.cleaning.resolved import Resolved
from bop_audit.tables.shaping import conditions_on
from bop_audit.tally.coded import Coded
from bop_audit.tally.comparison import ClassCounts, Comparison, Losses, Ranks, ScoreCells
from bop_audit.tally.sections import Cells, Grid, constant_gain_sums
from bop_audit.tally.shape import (
    IN_UNIT_RANGE,
    PERSON_IN_A_GROUP,
    WEIGHT_SUMS,
    WHOLE_PERSON,
    Thresholds,
    by_cluster,
    placement_section,
)


def compare(resolved: Resolved, sample: Sample, spec: Spec, baseline: str) -> Comparison:
    found = _compare(resolved, sample, spec, baseline, PERSON_IN_A_GROUP)
    if not resolved.shape.averaging:
        return found
    everyone = resolved.renumbered(np.zeros(resolved.groups, dtype=np.int64), 1)
    return replace(found, whole_people=_compare(everyone, sample, spec, baseline, WHOLE_PERSON))


def _compare(
    resolved: Resolved, sample: Sample, spec: Spec, baseline: str, scope: int
) -> Comparison:
    shape, losses, clustered = resolved.shape, {}, {}
    rows_count_alike = shape.weight is None and not shape.averaging
    for question, condition in conditions_on(spec, baseline).items():
        metric = condition.metric
        if not (resolved.can_answer(condition) and (metric.row_loss or metric.prices)):
            continue
        if not (metric.is_rate and rows_count_alike):
            cells = _gains(resolved, baseline, condition, scope, clustered=False)
            losses[question] = _losses(resolved, cells, baseline, condition)
        if shape.cluster is not None:
            cells = _gains(resolved, baseline, condition, scope, clustered=True)
            keys = [sample.cluster_of(cells)]
            clustered[question] = Grid.merged(cells.group, keys, cells.count, cells.sums)
    return Comparison(
        resolved.groups,
        {
            each: _class_counts(resolved, baseline, each)
            for each in resolved.thresholds_of(baseline)
        },
        losses,
        _ranks(resolved, sample, baseline) if baseline in shape.ranked else None,
        sample.design,
        clustered,
        follow_up=follow_up_of(resolved, spec),
    )


def _class_counts(resolved: Resolved, baseline: str, thresholds: Thresholds | None) -> ClassCounts:
    cells, positive = resolved.cells_with(baseline), resolved.classes.positive

    def count(amounts: Amounts, *flags: Flags) -> Amounts:
        """The amounts by group, and then by each flag."""
        index, size = cells.group, resolved.groups * 2 ** len(flags)
        for flag in flags:
            index = 2 * index + flag
        is_plain = amounts is cells.count
        sums = count_by(index, cells.count, size) if is_plain else sum_by(index, amounts, size)
        return sums.reshape(resolved.groups, *[2] * len(flags))

    label = resolved.labels(cells)
    before = resolved.predicted(cells, baseline, thresholds)
    after = resolved.predicted(cells, "personalized", thresholds)
    mistakes = count(cells.mass, before != label, after != label)
    if positive is None:
        return ClassCounts(mistakes, None)
    flags = label == positive, before == positive, after == positive
    unweighted = None if cells.mass is cells.people else count(cells.people, *flags)
    return ClassCounts(mistakes, count(cells.mass, *flags), unweighted)


def _gains(
    resolved: Resolved, baseline: str, condition: Condition, scope: int, *, clustered: bool
) -> Cells:
    """Cells with the sums of a section of losses, wherever the tally has them for this metric."""

    def section(name: str) -> Cells:
        return resolved.sections[by_cluster(name) if clustered else name]

    if resolved.shape.averaging:
        cells, question = section("people"), f"{baseline}:{condition.question}"
        asked = cells.keys["question"].where(lambda value: value == question)
        return cells.take(asked & (cells.keys["scope"].integers() == scope))
    if condition.metric.row_loss:
        return resolved.true_losses(baseline, condition, clustered=clustered)
    cells = section(resolved.shape.part_of(baseline))
    used, before, after = resolved.priced(cells, baseline, condition)
    if clustered:
        return replace(cells, sums=cells.sums | {"gain": cells.mass * (before - after)}).take(used)
    weights = {name: cells.sums[name] for name in WEIGHT_SUMS if name in cells.sums}
    sums = constant_gain_sums(cells.count, weights, before, after, before - after)
    # Each gain gets its own bin, beside its opposite, so that equal numbers of both add up to 0.
    sizes = np.searchsorted(np.unique(np.abs(before - after)), np.abs(before - after))
    bins = Coded([*map(str, range(6))], 2 * sizes + (before < after))
    return Cells(cells.group, cells.keys | {"gain_bin": bins}, cells.count, sums).take(used)


def _losses(resolved: Resolved, cells: Cells, baseline: str, condition: Condition) -> Losses:
    keys = [
        cells.keys[key].integers() for key in ("gain_bin", "weight_bin", "arm") if key in cells.keys
    ]
    by_label = None
    if condition.metric.rows is Rows.ALL and not condition.prefix:
        by_label = people_by_label(resolved.cells_with(baseline), resolved.classes, resolved.groups)
    return Losses(
        Grid.merged(cells.group, [np.maximum(key, 0) for key in keys], cells.count, cells.sums),
        is_binned=bool((keys[0] >= 0).all()),
        by_label=by_label,
        are_probabilities=_are_probabilities(resolved, baseline, condition),
    )


def _are_probabilities(resolved: Resolved, baseline: str, condition: Condition) -> bool:
    """Whether both columns give the chance of one of two classes, or a pass or a fail."""
    roles = baseline, "personalized"
    if not condition.metric.needs_label:
        own = [condition.prefix + role for role in roles]
        columns = [Numbers.of(resolved.cells_with(role), role) for role in own]
        return all(each.only_bits for each in columns) and any(each.highest for each in columns)
    if resolved.labels_are_numbers or not resolved.shape.scored:
        return False
    positive = resolved.is_positive(resolved.sections["main"])
    return bool(positive.any() and not positive.all()) and all(
        resolved.cells_with(role).keys[role].present() == [str(IN_UNIT_RANGE)] for role in roles
    )


def score_cells(resolved: Resolved, section: str, step: str) -> ScoreCells:
    """A section by group, class and step."""
    cells = resolved.sections[section]
    keys: list[Codes] = [resolved.is_positive(cells).view(np.uint8), cells.keys[step].integers()]
    return ScoreCells.merged(cells.group, keys, cells.count, cells.sums)


def _ranks(resolved: Resolved, sample: Sample, baseline: str) -> Ranks:
    name, counted = placement_section(baseline), resolved.cells_with(baseline)
    binned, clustered = resolved.sections[name], resolved.sections.get(by_cluster(name))
    scopes = binned.keys["ranked_in"].values

    def by_class(cells: Cells, *keys: Codes) -> ScoreCells:
        named = cells.keys["ranked_in"]
        scope = np.array([scopes.index(v) if v in scopes else -2 for v in named.values], dtype=int)
        every = [cells.keys["class"].integers(), *keys, scope[named.codes]]
        return ScoreCells.merged(cells.group, every, cells.count, cells.sums)

    bins = (binned.keys[key].integers() for key in ("gain_bin", "weight_bin") if key in binned.keys)
    return Ranks(
        count_by(counted.group, counted.count, resolved.groups),
        scopes,
        by_class(binned, *bins),
        by_class(clustered, sample.cluster_of(clustered)) if clustered else None,
    )
