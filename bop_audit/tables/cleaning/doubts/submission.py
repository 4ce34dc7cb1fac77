"""Evidence that is not what it seems: counts that count nobody, unchecked ids, and one model
twice."""

import math
import re
from collections.abc import Iterator, Sequence

from bop_audit.tables.cleaning.doubts.evidence import Evidence, Numbers, doubt
from bop_audit.tables.columns import loose
from bop_audit.tally.cleaned import Notice

_ID_NAME = re.compile(r"(.*[\W_])?(id|index|idx|key|seqn|row|row_?(num|number))|unnamed: 0")
_WEIGHT_NAME = re.compile(r".*(weight|wgt|wght).*|w|pw|wt.*|.*wt[0-9]*")


def counts(evidence: Evidence) -> Iterator[Notice]:
    name = evidence.settled.shape.count
    if name is None:
        return
    lines = float(evidence.main.sums["lines"].sum())
    # A grouped table has about one line for each combination of values. Single rows have many.
    has_repeats = lines >= 2 * len(evidence.main.count)
    values = Numbers.of(evidence.main, "count", lines)
    if _ID_NAME.fullmatch(loose(name)) or (has_repeats and _evenly_spread(values)):
        yield doubt(
            "count_is_an_id",
            f"`columns.count` names {evidence.column('count')}, which looks like an id and not "
            "like a number of people, so the evidence would be inflated. Remove `columns.count`, "
            "or name the column in `columns.subject`.",
        )
    elif has_repeats and is_named_like_a_weight(name) and values.highest > 1:
        yield doubt(
            "count_is_a_weight",
            f"`columns.count` names {evidence.column('count')}, which looks like a sampling "
            f"weight, so {lines:,.0f} lines would pass for {evidence.rows:,} people. Name it in "
            "`columns.weight` instead.",
        )


def is_named_like_a_weight(name: str) -> bool:
    return _WEIGHT_NAME.fullmatch(loose(name)) is not None


def _evenly_spread(values: Numbers) -> bool:
    """Row numbers, or a sample of them, cover their range evenly and have room to be distinct."""
    span = values.highest - values.lowest + 1
    is_dense = values.rows >= 20 and span <= 1.1 * values.rows
    if not (span >= values.rows and (is_dense or values.rows >= 200)):
        return False
    off_centre = abs(values.mean - (values.lowest + values.highest) / 2) / span
    return off_centre < 0.06 and abs(values.deviation * math.sqrt(12) / span - 1) < 0.1


def unchecked_subjects(evidence: Evidence, notices: Sequence[Notice]) -> Iterator[Notice]:
    causes = {
        "missing_subjects": "some rows have no id. Give every row one",
        "subjects_checked_in_parts": "tallies were added. Tally all rows in one run",
    }
    for code in (
        sorted(causes.keys() & {each.code for each in notices})
        if evidence.spec.require_subject
        else ()
    ):
        yield doubt(
            "unchecked_subjects",
            f"The ids in {evidence.column('subject')} must rule out that a person is counted "
            f"twice, and cannot, because {causes[code]}.",
        )


def same_predictions(evidence: Evidence) -> Iterator[Notice]:
    """A model never loses against itself, so it would pass any policy that tolerates a loss."""
    settled, columns = evidence.settled, evidence.settled.shape.columns
    if evidence.spec.policy is None or len(settled.shape.audited_roles) < 2:
        return
    same_name = loose(columns["generic"]) == loose(columns["personalized"])
    if evidence.scores:
        sums, (first, second) = evidence.main.sums, evidence.scores.values()
        squares = sums["generic.squares"] + sums["personalized.squares"]
        are_equal = bool((squares - 2 * sums["product"] <= 1e-13 * squares).all())
        # Two real models may agree on every class, but not on every digit of their scores.
        is_copy = are_equal and (same_name or (first.varies and not second.only_bits))
    else:
        before, after = (
            settled.predicted(evidence.main, role, None) for role in ("generic", "personalized")
        )
        is_copy = same_name and bool((before == after).all())
    if is_copy or (same_name and evidence.spec.join_on is None):
        yield doubt(
            "same_predictions",
            "The same predictions stand for both models, so nothing is compared. Name each "
            "model's own column in `columns.generic` and `columns.personalized`.",
        )
