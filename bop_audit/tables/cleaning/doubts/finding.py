"""Look for every sign of a slip."""

import math
from collections.abc import Iterator, Sequence

from bop_audit.schemas.spec import Spec
from bop_audit.tables.cleaning.doubts import codes, direction, scales, submission
from bop_audit.tables.cleaning.doubts.evidence import Evidence
from bop_audit.tables.cleaning.settled import Settled
from bop_audit.tally.cleaned import Notice

# Where one slip shows several signs, the earlier one names its cause better.
_SIGNS = (
    codes.label_codes,
    codes.placeholder_classes,
    codes.placeholder_scores,
    scales.threshold_scales,
    scales.prediction_scales,
    scales.classes_as_scores,
    scales.scores_as_losses,
    direction.worse_than_chance,
    direction.confidences,
    submission.counts,
    submission.same_predictions,
)


def find_doubts(
    settled: Settled, spec: Spec, notices: Sequence[Notice]
) -> tuple[tuple[Notice, ...], tuple[Notice, ...]]:
    """The doubts, and warnings about what falls short of one. `notices` are those of the tally."""
    if not settled.shape.models:
        return (), ()
    evidence = Evidence(settled, spec)
    doubts = [each for sign in _SIGNS for each in sign(evidence)]
    doubts += submission.unchecked_subjects(evidence, notices)
    return tuple(doubts), tuple(_cautions(evidence, {each.code for each in doubts}))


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
