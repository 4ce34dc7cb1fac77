"""From a raw tally to the arrays that the statistics use. Only distinct values are cleaned."""

import numpy as np

from bop_audit.arrays import Counts, count_by, distinct
from bop_audit.errors import data_error, spec_error
from bop_audit.schemas.spec import Spec
from bop_audit.tables.class_names import bit_of, class_key
from bop_audit.tables.cleaning.classes import Classes
from bop_audit.tables.cleaning.comparisons import Settled, compare
from bop_audit.tables.cleaning.digest import digest_of
from bop_audit.tables.cleaning.doubts.finding import find_doubts
from bop_audit.tables.cleaning.gaps import drop_gaps, spelled_groups
from bop_audit.tables.cleaning.groups import EXCLUDED, Groups, describe, settle_groups
from bop_audit.tables.cleaning.outcomes import settle_outcomes
from bop_audit.tables.cleaning.promises import check_promises
from bop_audit.tables.faults import FaultInTally, listing, no_rows, quote
from bop_audit.tables.size_limits import widest_attribute
from bop_audit.tables.values import value_text
from bop_audit.tally.cleaned import CleanTally, Misreport, Notice, ScoreCounts
from bop_audit.tally.raw import Tally
from bop_audit.tally.sections import Cells
from bop_audit.tally.shape import IN_UNIT_RANGE


def clean(tally: Tally, spec: Spec, method_version: int) -> CleanTally:
    if not tally.rows:
        raise no_rows()
    shape = tally.shape
    groups = settle_groups(tally, spec, method_version)
    kept = drop_gaps(tally, spec, groups)
    main, size = kept.sections["main"], len(groups.names)
    if not len(main.count):
        raise data_error(
            "no_rows",
            "No row is left to audit: each is excluded or lacks a label or prediction. Check "
            "`exclude_groups` and `columns`.",
        )
    try:
        classes, as_numbers = settle_outcomes(kept.sections, shape, spec)
        settled = Settled(shape, kept.sections, size, classes, as_numbers)
        check_promises(settled, spec)
    except FaultInTally as fault:
        fault.exempt_groups = spelled_groups(tally, groups, [EXCLUDED])
        raise

    rows = count_by(main.group, main.count, size)
    scores = _scores(kept.sections["score"], spec, classes) if spec.tradeoff else None
    reported = {shape.envy_roles[role]: role for role in groups.reported}
    envy = [reported[name] for name in (spec.envy.columns if spec.envy else ()) if name in reported]
    doubts, cautions = (
        find_doubts(settled, spec, tally.notices) if method_version >= 2 else ((), ())
    )
    return CleanTally(
        groups=groups.names,
        rows=rows,
        rows_dropped=kept.rows_dropped,
        rows_excluded=groups.rows_excluded,
        groups_excluded=groups.excluded,
        unobserved_groups=groups.unobserved,
        classes=classes.names,
        positive_label=None if classes.positive is None else classes.names[classes.positive],
        favorable_is_positive=classes.favorable_is_positive,
        models=compare(settled, shape.audited_roles[0]) if shape.models else None,
        misreports=tuple(Misreport(groups.reported[role], compare(settled, role)) for role in envy),
        scores=scores,
        calibration={
            role: settled.score_cells(f"calibration/{role}", f"{role}.step")
            for role in (shape.audited_roles if shape.calibration else ())
        },
        scores_are_probabilities=shape.scored
        and all(main.keys[role].present() == [str(IN_UNIT_RANGE)] for role in shape.audited_roles),
        digest=digest_of(settled, groups, kept.rows_dropped, scores),
        notices=(
            *tally.notices,
            *groups.notices,
            *kept.notices,
            *classes.notices,
            *_group_notices(tally, spec, groups, rows),
            *cautions,
        ),
        doubts=doubts,
        method_version=method_version,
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
    return ScoreCounts(cells.group[at].astype(np.int64), fit[at], positive[at], step[at], count)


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
