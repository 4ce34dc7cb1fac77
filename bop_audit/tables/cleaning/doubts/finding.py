"""Look for every sign of an input mistake. Where one shows several, the first names it best."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bop_audit.arrays import Flags, count_by
from bop_audit.schemas.spec import Spec
from bop_audit.tables.cleaning.doubts import codes, direction, losses, rows, scales, split
from bop_audit.tables.cleaning.doubts.evidence import Evidence
from bop_audit.tables.cleaning.groups import Groups
from bop_audit.tables.cleaning.missing import Kept
from bop_audit.tables.cleaning.resolved import Resolved
from bop_audit.tally.cleaned import Notice
from bop_audit.tally.raw import Tally
from bop_audit.tally.sections import Cells
from bop_audit.tally.shape import SCORE_STEPS

_ENOUGH_OF_ITS_GROUP = 30  # rows, to judge an envy column on those alone


def find_doubts(
    tally: Tally, groups: Groups, kept: Kept, resolved: Resolved, spec: Spec
) -> tuple[list[Notice], list[Notice]]:
    """The doubts about one table, and warnings about what falls short of a doubt."""
    judged, main = ~groups.fallback, resolved.sections["main"]
    evidence = _evidence(resolved, spec, "main", judged)
    rows_kept = count_by(main.group, main.count, resolved.groups)
    doubts = [
        *column_doubts(resolved, spec, judged),
        *rows.counts(evidence),
        *rows.unchecked_subjects(evidence, tally.notices),
        *rows.duplicate_parts(tally),
        *rows.many_dropped(groups.names, rows_kept, kept.rows_missing * judged, spec),
        *_further_columns(resolved, spec, groups),
        *split.sample_ratio(resolved, spec, groups.names),
    ]
    return doubts, list(_warnings(evidence, {each.code for each in doubts}))


def column_doubts(resolved: Resolved, spec: Spec, judged: Flags) -> Iterator[Notice]:
    """What the labels and the audited models show. It may be asked of several tables pooled."""
    evidence = _evidence(resolved, spec, "main", judged)
    if evidence.rows and resolved.shape.has_arms:  # the generic column holds the worst outcome
        yield from losses.wrong_direction(replace(evidence, roles=["personalized"]))
    elif evidence.rows and evidence.roles:
        yield from codes.label_codes(evidence)
        yield from codes.placeholder_classes(evidence)
        yield from _wrong_column(evidence)
        yield from losses.one_model_a_row(evidence)
        if not spec.condition.prefix:  # probabilities may differ where the likeliest class does not
            yield from rows.same_predictions(evidence)


def _further_columns(resolved: Resolved, spec: Spec, groups: Groups) -> Iterator[Notice]:
    shape, judged = resolved.shape, ~groups.fallback
    for role in shape.without_roles.values():
        if (evidence := _evidence(resolved, spec, role, judged)).rows:
            yield from _wrong_column(evidence)
    for role, reported in groups.reported.items():
        # For people who misreport their group, an honest model may well be worse than chance.
        is_own = np.array([name == reported for name in groups.names])
        if (own := _evidence(resolved, spec, role, judged & is_own)).rows >= _ENOUGH_OF_ITS_GROUP:
            # What the personalized model shows there too is harm to the group, and no mistake.
            shared = {each.code for each in _wrong_column(replace(own, roles=["personalized"]))}
            yield from (each for each in _wrong_column(own) if each.code not in shared)
        elif (everyone := _evidence(resolved, spec, role, judged)).rows:
            yield from _wrong_scale(everyone)
    if shape.score is not None and shape.score not in shape.models.values():
        cells = _with_score_moments(resolved.sections["score"])
        yield from _wrong_direction(Evidence(resolved, spec, cells, "score", ["score"]))


def _wrong_column(evidence: Evidence) -> list[Notice]:
    return [*_wrong_scale(evidence), *_wrong_direction(evidence)]


def _wrong_scale(evidence: Evidence) -> Iterator[Notice]:
    yield from codes.placeholder_scores(evidence)
    yield from scales.threshold_scales(evidence.as_people)
    yield from scales.prediction_scales(evidence.as_people)
    yield from scales.classes_as_scores(evidence)
    yield from losses.wrong_direction(evidence)


def _wrong_direction(evidence: Evidence) -> Iterator[Notice]:
    yield from direction.worse_than_chance(evidence.as_people)
    yield from direction.confidences(evidence.as_people)


def _evidence(resolved: Resolved, spec: Spec, part: str, groups: Flags) -> Evidence:
    # A fallback group has the generic model's predictions twice, which would mask the other's.
    cells = resolved.sections[part]
    roles = resolved.shape.audited_roles if part == "main" else [part]
    return Evidence(resolved, spec, cells.take(groups[cells.group]), part, roles)


def _with_score_moments(cells: Cells) -> Cells:
    """The trade-off keeps its score in steps, which are fine enough to show its direction."""
    score = cells.keys["score"].integers() / SCORE_STEPS
    sums = {"sum": cells.count * score, "squares": cells.count * score**2}
    sums |= {"lowest": score, "highest": score}
    return replace(cells, sums=cells.sums | {f"score.{name}": sums[name] for name in sums})


def _warnings(evidence: Evidence, doubted: set[str]) -> Iterator[Notice]:
    count = evidence.resolved.shape.count
    if count and rows.is_named_like_a_weight(count) and "count_is_a_weight" not in doubted:
        yield Notice(
            "count_named_like_a_weight",
            f"Each line was taken for as many people as {evidence.column('count')} says, though "
            "it is named like a sampling weight. If it is one, the bounds are far too narrow: name "
            "it in `columns.weight`.",
        )
    if evidence.rows and any(math.isnan(scores.mean) for scores in evidence.scores.values()):
        yield Notice(
            "scores_unchecked",
            "Some of these rows come from a tally file of version 1, which says too little about "
            "the scores to check them for input mistakes. Tally the rows again.",
        )
