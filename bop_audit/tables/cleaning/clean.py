"""From a raw tally to the arrays that the statistics use. Only distinct values are cleaned."""

from dataclasses import replace

import numpy as np

from bop_audit.arrays import Counts, Floats, count_by, distinct, sum_by
from bop_audit.errors import data_error, spec_error
from bop_audit.schemas.spec import Spec
from bop_audit.tables.class_names import bit_of, class_key
from bop_audit.tables.cleaning.classes import Classes
from bop_audit.tables.cleaning.comparisons import compare, score_cells
from bop_audit.tables.cleaning.design import Sample, resolve_design
from bop_audit.tables.cleaning.digest import digest_of
from bop_audit.tables.cleaning.doubts.finding import find_doubts
from bop_audit.tables.cleaning.groups import Groups, describe, require_a_judged_group
from bop_audit.tables.cleaning.layouts import layout_notices, require_follow_up
from bop_audit.tables.cleaning.promises import check_promises
from bop_audit.tables.cleaning.resolved import Resolved, resolve, sparing_excluded
from bop_audit.tables.faults import listing, no_rows, quote
from bop_audit.tables.size_limits import widest_attribute
from bop_audit.tables.values import value_text
from bop_audit.tally.cleaned import CleanTally, Misreport, Notice, Sampling, ScoreCounts, Slicing
from bop_audit.tally.comparison import Comparison, Design
from bop_audit.tally.matching import mismatch
from bop_audit.tally.raw import PEOPLE_SPAN, Tally
from bop_audit.tally.sections import Cells
from bop_audit.tally.shape import IN_UNIT_RANGE


def clean(tally: Tally, spec: Spec) -> CleanTally:
    if not tally.rows:
        raise no_rows()
    shape = tally.shape
    groups, kept, spelled = resolve(tally, spec)
    require_follow_up(spelled, spec)
    _require_judged_rows(groups, spelled)
    size, classes = len(groups.names), spelled.classes
    resolved = spelled.renumbered(groups.index, size)
    with sparing_excluded(tally, groups):
        check_promises(resolved, spec)
    _require_one_reading(resolved)
    sample, main = resolve_design(tally, spec), resolved.sections["main"]
    models = compare(resolved, sample, spec, shape.audited_roles[0]) if shape.models else None

    rows = np.rint(sum_by(main.group, main.people, size)).astype(np.int64)
    sampling = _sampling(tally, main, size, sample.design)
    if models and models.follow_up:
        rows = models.follow_up.rows
        sampling = replace(sampling, weight=rows.astype(float))  # as the weights add up to
    scores = _scores(resolved.sections["score"], spec, classes) if spec.tradeoff else None
    reported = {shape.envy_roles[role]: role for role in groups.reported}
    envy = [reported[name] for name in (spec.envy.columns if spec.envy else ()) if name in reported]
    doubts, cautions = find_doubts(tally, groups, kept, resolved, spec)
    return CleanTally(
        groups=groups.names,
        rows=rows,
        rows_dropped=kept.rows_dropped,
        mass_dropped=kept.mass_dropped,
        rows_excluded=groups.rows_excluded,
        groups_excluded=groups.excluded,
        unobserved_groups=groups.unobserved,
        classes=classes.names,
        positive_label=classes.positive_name,
        favorable_is_positive=classes.favorable_is_positive,
        models=models,
        misreports=tuple(
            Misreport(groups.reported[role], compare(resolved, sample, spec, role)) for role in envy
        ),
        scores=scores,
        calibration={
            role: score_cells(resolved, f"calibration/{role}", f"{role}.step")
            for role in (shape.audited_roles if shape.calibration and classes.names else ())
        },
        totals={
            role: _totals(resolved.sections[f"totals/{role}"], size)
            for role in (shape.audited_roles if shape.has_totals and not classes.names else ())
        },
        scores_are_probabilities=shape.scored
        and all(main.keys[role].present() == [str(IN_UNIT_RANGE)] for role in shape.audited_roles),
        digest=digest_of(resolved, groups, kept.rows_dropped, scores),
        notices=(
            *tally.notices,
            *groups.notices,
            *sample.notices,
            *kept.notices,
            *classes.notices,
            *_group_notices(tally, spec, groups, rows),
            *cautions,
            *layout_notices(resolved, spec, groups.names),
        ),
        doubts=tuple(doubts),
        mass_excluded=_mass_excluded(tally, groups, main),
        sampling=sampling,
        fallback=groups.fallback if groups.fallback.any() else None,
        slicing=_slicing(tally, spec, groups, spelled, sample, models),
    )


def _require_judged_rows(groups: Groups, resolved: Resolved) -> None:
    if not len(resolved.sections["main"].count):
        weightless = ", has a weight of 0" * (resolved.shape.weight is not None)
        raise data_error(
            "no_rows",
            f"No row is left to audit: each is excluded{weightless} or lacks a label or "
            "prediction. Check `exclude_groups` and `columns`.",
        )
    require_a_judged_group(groups)


def _totals(cells: Cells, size: int) -> Floats:
    sums = cells.people, cells.mass, cells.sums["observed"], cells.sums["expected"]
    return np.array([sum_by(cells.group, each, size) for each in sums])


def _mass_excluded(tally: Tally, groups: Groups, audited: Cells) -> float:
    """An excluded person with no weight counts as an average one."""
    cells = tally.sections["main"]
    cells = cells.take(groups.index[cells.group] < 0)
    average = audited.mass.sum() / audited.people.sum()
    return float(np.where(cells.mass > 0, cells.mass, cells.people * average).sum())


def _sampling(tally: Tally, main: Cells, size: int, design: Design | None) -> Sampling:
    weight, squares = (
        sum_by(main.group, main.sums[name], size) if name in main.sums else None
        for name in ("weight", "weight.squares")
    )
    sampling = Sampling(tally.rows if tally.shape.averaging else None, weight, squares)
    if design is None or design.strata is None:
        return sampling
    return replace(sampling, clusters=design.units, strata=int(design.strata.max()) + 1)


def _require_one_reading(resolved: Resolved) -> None:
    """A part with labels of −1 and 1 alone may have been averaged as classes, and another not."""
    read_as = resolved.sections["people"].keys.get("reading") if resolved.shape.averaging else None
    if read_as is not None and set(read_as.present()) - {resolved.label_reading}:
        raise mismatch(
            "People were averaged in parts, and some part read its labels as classes where the "
            "whole table reads them as amounts, or the reverse. Average all files in one command",
            "repeats",
        )


def _slicing(
    tally: Tally,
    spec: Spec,
    groups: Groups,
    spelled: Resolved,
    sample: Sample,
    models: Comparison | None,
) -> Slicing | None:
    if models is None or len(spec.models) < 2:
        return None
    cells = spelled.renumbered(groups.cell_index, len(groups.cell_values[0].codes))
    are_the_groups = not (spec.explore or groups.fallback.any())
    roles = tally.shape.without_roles
    return Slicing(
        values=dict(zip([*spec.attributes, *spec.explored], groups.cell_values, strict=True)),
        models=models if are_the_groups else compare(cells, sample, spec, "generic"),
        without={name: compare(cells, sample, spec, roles[name]) for name in spec.without},
        people_span=any(notice.code in PEOPLE_SPAN for notice in tally.notices),
    )


def _scores(cells: Cells, spec: Spec, classes: Classes) -> ScoreCounts:
    assert spec.tradeoff
    if not len(cells.count):
        column = spec.tradeoff.score
        raise data_error("no_rows", f"The column {quote(column)} has no score: fill it in.", column)
    fit = np.ones(len(cells.count), dtype=bool)
    if split := spec.tradeoff.split:
        key, wanted = cells.keys["split"], class_key(value_text(split.fit))
        fit = key.where(lambda value: class_key(value) == wanted)
        if not fit.any():
            fit = key.where(lambda value: bit_of(class_key(value)) == bit_of(wanted))
        if fit.all() or not fit.any():
            raise spec_error(
                f"{'Every' if fit.any() else 'No'} row has {quote(value_text(split.fit))} in the "
                f"column {quote(split.column)}, which holds {listing(key.present())}. Name a value "
                "that some rows have and others lack, or remove `split`.",
                "/tradeoff/split/fit",
                "invalid_split",
            )
    positive = classes.of("label", cells.keys["label"]) == classes.positive
    step = cells.keys["score"].integers()
    cell, at = distinct([cells.group, fit.view(np.uint8), positive.view(np.uint8), step])
    count = count_by(cell, cells.count, len(at))
    people, mass = (sum_by(cell, each, len(at)) for each in (cells.people, cells.mass))
    group = cells.group[at].astype(np.int64)
    return ScoreCounts(group, fit[at], positive[at], step[at], count, people, mass)


def _group_notices(tally: Tally, spec: Spec, groups: Groups, rows: Counts) -> list[Notice]:
    notices = []
    observed = rows[rows > 0]
    if len(observed) >= 10 and 2 * (observed <= 2).sum() > len(observed):
        detail = (
            f"Most of the {len(observed):,} groups have one or two rows, and the column "
            f"{quote(widest_attribute(tally))} has the most values. If it is a number, give it "
            "`bins`; if it is an id, take it out of `groups`."
        )
        notices.append(Notice("tiny_groups", detail))
    for role, group in groups.reported.items():
        if group not in groups.names:
            detail = (
                f"The envy column {quote(tally.shape.envy_roles[role])} stands for "
                f"{describe(tuple(enumerate(group)), spec)}, which no row has. Check its spelling."
            )
            notices.append(Notice("unmatched_envy_group", detail))
    return notices
