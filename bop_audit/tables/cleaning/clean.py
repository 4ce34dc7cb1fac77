"""From a raw tally to the arrays that the statistics use. Only distinct values are cleaned."""

import hashlib
from collections.abc import Sequence

import numpy as np
import orjson

from bop_audit.errors import data_error, spec_error
from bop_audit.schemas.spec import Spec
from bop_audit.tables.class_names import bit_of, class_key
from bop_audit.tables.cleaning.classes import Classes
from bop_audit.tables.cleaning.gaps import Kept, drop_gaps, spelled_groups
from bop_audit.tables.cleaning.groups import Groups, describe, settle_groups
from bop_audit.tables.cleaning.outcomes import rarer_label_rows, settle_outcomes
from bop_audit.tables.faults import Misfit, listing, no_rows, quote
from bop_audit.tables.size_limits import widest_attribute
from bop_audit.tables.values import value_text
from bop_audit.tally import arrays
from bop_audit.tally.arrays import Codes, Mask, distinct, pool, total
from bop_audit.tally.cleaned import (
    CleanTally,
    Comparison,
    Counts,
    Misreport,
    Moments,
    Notice,
    ScoreCounts,
)
from bop_audit.tally.raw import Cells, Tally
from bop_audit.tally.shape import REACHES_THRESHOLD, Shape

_ROUNDING = 8 * np.finfo(np.float64).eps


def clean(tally: Tally, spec: Spec) -> CleanTally:
    if not tally.rows:
        raise no_rows()
    shape = tally.shape
    groups = settle_groups(tally, spec)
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
    except Misfit as misfit:
        misfit.spared = spelled_groups(tally, groups, [-1])
        raise

    def compare(section: str, baseline: str) -> Comparison:
        cells = kept.sections[section]
        moments = _moments(cells, shape, classes, as_numbers, size)
        if not spec.predicts_classes:
            return Comparison(None, None, moments)
        return Comparison(*_class_counts(cells, baseline, shape, classes, size), moments)

    rows = total(main.group, main.count, size)
    scores = _scores(kept.sections["score"], spec, classes) if spec.tradeoff else None
    reported = {shape.envy_roles[role]: role for role in groups.reported}
    envy = [reported[name] for name in (spec.envy.columns if spec.envy else ()) if name in reported]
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
        models=compare("main", shape.model_roles[0]) if shape.model_roles else None,
        misreports=tuple(Misreport(groups.reported[role], compare(role, role)) for role in envy),
        scores=scores,
        digest=_digest(groups, kept, shape, classes, scores, spec.predicts_classes),
        notices=(
            *tally.notices,
            *groups.notices,
            *kept.notices,
            *classes.notices,
            *_group_notices(tally, spec, groups, rows),
        ),
    )


def _predicted(cells: Cells, role: str, shape: Shape, classes: Classes) -> Counts:
    if not shape.scored:
        return classes.of(role, cells.keys[role])
    assert classes.positive is not None
    reaches = cells.keys[role].integers() & REACHES_THRESHOLD
    return np.where(reaches, classes.positive, 1 - classes.positive)


def _class_counts(
    cells: Cells, baseline: str, shape: Shape, classes: Classes, size: int
) -> tuple[Counts, Counts | None]:
    def count(*flags: Mask) -> Counts:
        index = cells.group
        for flag in flags:
            index = 2 * index + flag
        return total(index, cells.count, size << len(flags)).reshape(size, *[2] * len(flags))

    label = classes.of("label", cells.keys["label"])
    before, after = (_predicted(cells, role, shape, classes) for role in (baseline, "personalized"))
    mistakes = count(before != label, after != label)
    if classes.positive is None:
        return mistakes, None
    return mistakes, count(*(column == classes.positive for column in (label, before, after)))


def _moments(
    cells: Cells, shape: Shape, classes: Classes, as_numbers: bool, size: int
) -> Moments | None:
    if cells.moments is None:
        return None
    by_target = dict(zip(shape.targets, cells.moments, strict=True))
    if as_numbers:
        chosen = by_target["number"]
    else:
        positive = classes.of("label", cells.keys["label"]) == classes.positive
        chosen = np.where(positive, by_target["positive"], by_target["negative"])
    pooled = pool(cells.group, cells.count, chosen, size)
    baseline, personalized = pooled[arrays.BASELINE], pooled[arrays.PERSONALIZED]
    # 0.3 − 0.2 and 0.4 − 0.3 differ only by rounding, which must not pass for a tiny variance.
    scale = np.maximum(np.abs(baseline), np.abs(personalized))
    constant = pooled[arrays.HIGHEST] - pooled[arrays.LOWEST] <= _ROUNDING * scale
    squares = np.where(constant, 0.0, pooled[arrays.SQUARES])
    rows = total(cells.group, cells.count, size)
    rarer = rarer_label_rows(cells, classes, size)
    return Moments(rows, baseline, personalized, pooled[arrays.GAIN], squares, rarer)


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
    count = total(cell, cells.count, len(at))
    return ScoreCounts(cells.group[at].astype(np.int64), fit[at], positive[at], step[at], count)


def _digest(
    groups: Groups,
    kept: Kept,
    shape: Shape,
    classes: Classes,
    scores: ScoreCounts | None,
    predicts_classes: bool,
) -> str:
    digest = hashlib.sha256(
        orjson.dumps([groups.names, classes.names, [*groups.reported.values()]])
    )

    def feed(columns: Sequence[Codes | Mask]) -> None:
        for column in columns:
            digest.update(len(column).to_bytes(8, "little"))
            digest.update(column.astype("<i8").tobytes())

    feed([kept.rows_dropped])
    for name in ["main", *groups.reported]:
        cells = kept.sections[name]
        columns = [cells.group]
        if classes.names:
            columns.append(classes.of("label", cells.keys["label"]))
        if predicts_classes:
            roles = shape.model_roles if name == "main" else [name, "personalized"]
            columns += [_predicted(cells, role, shape, classes) for role in roles]
        cell, at = distinct(columns)
        feed([*(column[at] for column in columns), total(cell, cells.count, len(at))])
    if scores:
        feed([scores.group, scores.fit, scores.positive, scores.step, scores.count])
    return digest.hexdigest()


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
