"""Rows that are not what they seem: counted too often, chosen by their outcome, or copied."""

import math
import re
from collections.abc import Iterator, Sequence

import numpy as np

from bop_audit.arrays import Counts
from bop_audit.schemas.spec import Spec
from bop_audit.tables.cleaning.doubts.evidence import Evidence, Numbers, doubt
from bop_audit.tables.cleaning.groups import describe
from bop_audit.tables.columns import loose
from bop_audit.tables.duplicates import FEW_ROWS
from bop_audit.tally.cleaned import Group, Notice
from bop_audit.tally.raw import Tally

_ID_NAME = re.compile(r"(.*[\W_])?(id|index|idx|key|seqn|row|row_?(num|number))|unnamed: 0")
_WEIGHT_NAME = re.compile(r".*(weight|wgt|wght).*|w|pw|wt.*|.*wt[0-9]*")
_MOST_DROPPED = 0.1  # of a group's rows
_FEWEST_DROPPED = 10


def counts(evidence: Evidence) -> Iterator[Notice]:
    name = evidence.resolved.shape.count
    if name is None or not (evidence.rows and evidence.roles):
        return
    lines = float(evidence.cells.sums["lines"].sum())
    # A grouped table has about one line for each combination of values. Single rows have many.
    has_repeats = lines >= 2 * len(evidence.cells.count)
    values = Numbers.of(evidence.cells, "count", lines)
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
        "missing_subjects": "some rows have no id. Give every row its real one",
        "subjects_checked_in_parts": "tallies were added. Tally all rows in one run",
    }
    if not evidence.spec.require_subject:
        return
    for code in sorted(causes.keys() & {each.code for each in notices}):
        yield doubt(
            "unchecked_subjects",
            f"The ids in {evidence.column('subject')} must rule out that a person is counted "
            f"twice, and cannot, because {causes[code]}.",
        )


def duplicate_parts(tally: Tally) -> Iterator[Notice]:
    if len(set(tally.parts)) < len(tally.parts):
        yield doubt(
            "duplicate_parts",
            f"Two of the files or tallies that were added have the same counts on over {FEW_ROWS} "
            "rows, so one looks like a copy, which would inflate the evidence. Add each part once.",
        )


def many_dropped(
    names: Sequence[Group], kept: Counts, dropped: Counts, spec: Spec
) -> Iterator[Notice]:
    rows = kept + dropped
    doubted = (dropped >= _FEWEST_DROPPED) & (dropped > _MOST_DROPPED * rows)
    if not doubted.any():
        return
    worst = int(np.argmax(doubted * dropped / np.maximum(rows, 1)))
    others = int(doubted.sum()) - 1
    more = f", and over {_MOST_DROPPED:.0%} in {others:,} more" if others else ""
    yield doubt(
        "many_dropped",
        f"`on_missing` dropped {dropped[worst]:,} of the {rows[worst]:,} rows in the group "
        f"{describe(tuple(enumerate(names[worst])), spec)}{more}. Unless they are missing purely "
        "by chance, the rest can show a gain that the group does not have, as with censored "
        "outcomes or unmatched ids. Recover their real labels and predictions.",
    )


def same_predictions(evidence: Evidence) -> Iterator[Notice]:
    """A model never loses against itself, so it would pass any policy that tolerates a loss."""
    resolved, columns = evidence.resolved, evidence.resolved.shape.columns
    if evidence.spec.policy is None or len(resolved.shape.audited_roles) < 2:
        return
    same_name = loose(columns["generic"]) == loose(columns["personalized"])
    if evidence.scores:
        sums, (first, second) = evidence.cells.sums, evidence.scores.values()
        squares = sums["generic.squares"] + sums["personalized.squares"]
        are_equal = bool((squares - 2 * sums["product"] <= 1e-13 * squares).all())
        # Two real models may agree on every class, but not on every digit of their scores.
        is_copy = are_equal and (same_name or (first.varies and not second.only_bits))
    else:
        before, after = (
            resolved.predicted(evidence.cells, role, None) for role in ("generic", "personalized")
        )
        is_copy = same_name and bool((before == after).all())
    if is_copy or (same_name and evidence.spec.join_on is None):
        yield doubt(
            "same_predictions",
            "The same predictions stand for both models, so nothing is compared. Name each "
            "model's own column in `columns.generic` and `columns.personalized`.",
        )
