"""Look for every sign of a slip."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import cast

from bop_audit.arrays import Counts, Flags
from bop_audit.schemas.spec import Spec
from bop_audit.tables.cleaning.doubts import codes, direction, scales, submission
from bop_audit.tables.cleaning.doubts.evidence import Evidence
from bop_audit.tables.cleaning.settled import Settled
from bop_audit.tally.cleaned import Notice
from bop_audit.tally.sections import Cells


def find_doubts(
    settled: Settled, spec: Spec, notices: Sequence[Notice], judged: Flags
) -> tuple[tuple[Notice, ...], tuple[Notice, ...]]:
    """The doubts, and warnings about what falls short of one. `notices` are those of the tally."""
    # A fallback group has the generic model's predictions twice, which would mask the other's.
    main = settled.sections["main"]
    main = main.take(judged[main.group])
    if not (settled.shape.models and len(main.count)):
        return (), ()
    rows, people = (
        Evidence(replace(settled, sections={"main": cells}), spec)
        for cells in (main, _as_people(main))
    )
    # Where one slip shows several signs, the earlier one names its cause better.
    doubts = (
        *codes.label_codes(rows),
        *codes.placeholder_classes(rows),
        *codes.placeholder_scores(rows),
        *scales.threshold_scales(people),
        *scales.prediction_scales(people),
        *scales.classes_as_scores(rows),
        *scales.scores_as_losses(rows),
        *direction.worse_than_chance(people),
        *direction.confidences(people),
        *submission.counts(rows),
        *submission.same_predictions(rows),
        *submission.unchecked_subjects(rows, notices),
    )
    return doubts, tuple(_cautions(rows, {each.code for each in doubts}))


def _as_people(main: Cells) -> Cells:
    """The cells as if they were independent, equal people, as many as the rows are worth.

    Otherwise a sample with extra cases would seem to contradict its scores, and repeats of a
    chance pattern would pass for proof.
    """
    if main.mass is main.count:
        return main
    mass = main.mass.astype(float)
    if "weight" in main.sums:
        mass *= mass.sum() / main.sums["weight.squares"].sum()
    sums = {
        name: each if name.endswith(("lowest", "highest")) else each * mass / main.count
        for name, each in main.sums.items()
    }
    return replace(main, count=cast(Counts, mass), sums=sums)


def _cautions(evidence: Evidence, doubted: set[str]) -> Iterator[Notice]:
    count = evidence.settled.shape.count
    if count and submission.is_named_like_a_weight(count) and "count_is_a_weight" not in doubted:
        yield Notice(
            "count_named_like_a_weight",
            f"Each line was taken for as many people as {evidence.column('count')} says. If that "
            "is a sampling weight, the bounds are far too narrow: name it in `columns.weight`.",
        )
    if any(math.isnan(scores.mean) for scores in evidence.scores.values()):
        yield Notice(
            "scores_unchecked",
            "Some of these rows come from a tally file of version 1, which says too little about "
            "the scores to check them for slips. Tally the rows again.",
        )
