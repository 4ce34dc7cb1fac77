"""Codes among the values: labels coded 1 and 2, and placeholders such as −1 or −9."""

import re
from collections.abc import Iterator

import numpy as np

from bop_audit.tables.class_names import as_bits, class_key
from bop_audit.tables.cleaning.doubts.evidence import Evidence, Numbers, doubt
from bop_audit.tables.faults import quote
from bop_audit.tally.cleaned import Notice
from bop_audit.tally.shape import FAR_OFF, OUTSIDE_UNIT_RANGE

_LEAVE_EMPTY = "recover the real values; leave them empty only if they are missing by chance"
_CODE = re.compile(r"-[0-9]+|99+")


def label_codes(evidence: Evidence) -> Iterator[Notice]:
    labels, scores = evidence.amounts, evidence.scores.values()
    if labels is None or evidence.resolved.classes.names or not labels.varies:
        return
    column = evidence.column("label")
    like_probabilities = [each.in_unit_range and each.varies for each in scores]
    if any(like_probabilities) and labels.lowest >= 1:
        yield doubt(
            "label_coding",
            f"The labels in {column} run {labels.span}, but predictions lie between 0 and 1 like "
            "probabilities. If the labels are two classes, set `positive_label` to the one whose "
            "probability the models give.",
        )
    elif (code := _missing_code(evidence, labels, any(like_probabilities))) is not None:
        yield doubt(
            "label_coding",
            f"The labels in {column} include {code:g}, which lies apart from the others and looks "
            f"like a code for a missing label. If it is, {_LEAVE_EMPTY}.",
        )


def _missing_code(evidence: Evidence, labels: Numbers, probabilities: bool) -> float | None:
    lowest, highest = (evidence.cells.sums[f"outcome.{end}"] for end in ("lowest", "highest"))
    zero, one = (lowest == 0) & (highest == 0), (lowest == 1) & (highest == 1)
    negative = (highest <= -1) & (lowest == np.round(lowest))
    far_off = (lowest >= FAR_OFF) & (highest == np.round(highest)) & zero.any() & one.any()
    if probabilities and (zero | one).any() and (zero | one | negative | far_off).all():
        bits = Numbers.of(evidence.cells.take(zero | one), "outcome")
        if negative.any() and not any(
            _predicts_minus_one(each, labels, bits) for each in evidence.scores.values()
        ):
            return labels.lowest
        if far_off.any():
            return labels.highest
    # Among any other amounts, only a row of nines that no model comes near is taken for a code.
    predicted = max(max(-each.lowest, each.highest) for each in evidence.scores.values())
    only_negative = (highest[lowest < 0] == labels.lowest).all()
    never_negative = all(each.lowest > labels.lowest / 5 for each in evidence.scores.values())
    if re.fullmatch("-9+", f"{labels.lowest:.15g}") and only_negative and never_negative:
        return labels.lowest
    if re.fullmatch("999+", f"{labels.highest:.15g}") and labels.highest > 5 * predicted:
        return labels.highest
    return None


def _predicts_minus_one(scores: Numbers, labels: Numbers, bits: Numbers) -> bool:
    """An honest model of −1, 0 and 1 goes below 0, or has the mean of all labels, −1 included."""
    pull = bits.mean - labels.mean
    has_their_mean = pull > 0.15 and scores.mean < bits.mean - pull * 0.6
    return labels.lowest == -1 and (scores.lowest < 0 or has_their_mean)


def placeholder_classes(evidence: Evidence) -> Iterator[Notice]:
    resolved, main = evidence.resolved, evidence.cells
    names = resolved.classes.names
    if len(names) < 3 or resolved.shape.scored:
        return
    label = resolved.labels(main)
    found = [
        label,
        *(resolved.predicted(main, role, None) for role in evidence.roles),
    ]
    disputed = np.any(np.array(found) != label, axis=0)
    mistakes = int(main.count[disputed].sum())
    undisputed = set(label.tolist()) - {n for column in found for n in column[disputed].tolist()}
    for number in sorted(undisputed) if mistakes else ():
        key, rows = class_key(names[number]), int(main.count[label == number].sum())
        others = {class_key(name) for name in names} - {key}
        beside_two = as_bits(others) is not None or others == {"1", "2"}
        # A real class may escape every mistake by chance, most of all a small one.
        right_elsewhere = 1 - mistakes / (evidence.rows - rows)
        chance = right_elsewhere**rows * (1 - rows / evidence.rows) ** mistakes
        looks_like_code = _CODE.fullmatch(key) is not None
        if (beside_two and looks_like_code) or ((beside_two or looks_like_code) and chance < 1e-4):
            yield doubt(
                "placeholder",
                f"The label and the predictions always agree on the class {quote(names[number])}, "
                "so it looks like a mark for rows that were not scored, which dilutes every harm. "
                f"If it is, {_LEAVE_EMPTY}.",
            )
            return


def placeholder_scores(evidence: Evidence) -> Iterator[Notice]:
    for role in evidence.suspects if evidence.positive is not None else ():
        outside = evidence.cells.keys[role].integers() == OUTSIDE_UNIT_RANGE
        strays, rest = (
            Numbers.of(evidence.cells.take(cells), role) for cells in (outside, ~outside)
        )
        is_code = strays.lowest == strays.highest and _CODE.fullmatch(f"{strays.lowest:.15g}")
        if is_code and rest.varies:
            yield doubt(
                "placeholder",
                f"The column {evidence.column(role)} holds numbers from 0 to 1, and otherwise only "
                f"{strays.lowest:g}, which looks like a mark for rows that were not scored. If it "
                f"is, {_LEAVE_EMPTY}.",
            )
