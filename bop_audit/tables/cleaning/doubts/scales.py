"""Predictions on another scale than the labels, the threshold or the other model."""

import math
from collections.abc import Iterator

from bop_audit.tables.cleaning.doubts.evidence import Evidence, Numbers, doubt
from bop_audit.tally.cleaned import Notice

_ENOUGH_ROWS = 10
# Units that get mixed up differ by at least this factor, and honest models' means do not.
_OTHER_UNIT = 8


def threshold_scales(evidence: Evidence) -> Iterator[Notice]:
    for role, scores in evidence.suspects.items():
        column = evidence.column(role)
        for cut in evidence.thresholds(role):
            is_points_rule = cut == 1 and scores.lowest < 1  # "one point or more" is usual
            if scores.in_unit_range and not 0 < cut <= 1:
                held = "only 0 and 1" if scores.only_bits else f"scores {scores.span}"
                yield doubt(
                    "threshold_scale",
                    f"The column {column} holds {held}, so a `threshold` of {cut:g} puts everybody "
                    "in one class. Give a threshold on that column's scale; it may differ by "
                    'model, as in {"generic": 0.5, "personalized": 5}.',
                )
            elif 0 < cut <= 1 and not is_points_rule and _far_from_probabilities(evidence, scores):
                yield doubt(
                    "threshold_scale",
                    f"The `threshold` of {cut:g} looks like a probability, but the column {column} "
                    f"runs {scores.span}, like per cent or log-odds. Convert the scores to "
                    "probabilities, or give the threshold on their scale.",
                )


def prediction_scales(evidence: Evidence) -> Iterator[Notice]:
    if not evidence.resolved.shape.labels_may_be_amounts:
        return
    for role, scores in evidence.suspects.items():
        column, labels = evidence.column(role), evidence.amounts
        if labels is None:
            # Labels that are all 0 may as well be amounts, such as claims that nobody made.
            are_classes = evidence.positives > 0 or any(
                each.in_unit_range and each.varies for each in evidence.scores.values()
            )
            if are_classes and _far_from_probabilities(evidence, scores):
                yield doubt(
                    "prediction_scale",
                    f"The labels are two classes, but the column {column} runs {scores.span}, like "
                    "per cent or log-odds. Convert it to probabilities, from 0 to 1.",
                )
        elif _in_another_unit(evidence, scores, labels):
            yield doubt(
                "prediction_scale",
                f"The column {column} runs {scores.span}, but the labels {labels.span}, so it "
                "seems to be on another scale. Convert it to the labels' unit, undoing any "
                "logarithm or standardizing.",
            )


def _far_from_probabilities(evidence: Evidence, scores: Numbers) -> bool:
    """A linear model of two classes also leaves 0 to 1, but not far, and has the right mean."""
    if not (scores.lowest < 0 or scores.highest > 1):
        return False
    most_positives = (evidence.positives + 3 * math.sqrt(evidence.positives) + 5) / evidence.rows
    noise = math.sqrt((0.25 + scores.deviation**2) / evidence.rows)
    return (
        scores.deviation > 0.9
        or not -0.5 < scores.mean < 1.5
        or abs(scores.mean - evidence.prevalence) > max(0.25, 3.5 * noise)
        or (scores.lowest >= 0 and scores.mean > 10 * most_positives)
    )


def _in_another_unit(evidence: Evidence, scores: Numbers, labels: Numbers) -> bool:
    # A constant, such as 0, is a usual baseline, and a few rows say little about the labels' range.
    if not (scores.varies and labels.varies and evidence.rows >= _ENOUGH_ROWS):
        return False
    if evidence.resolved.classes.names:  # margins fitted to −1 and 1
        noise = math.sqrt((1 + scores.deviation**2) / evidence.rows)
        is_off = abs(scores.mean - labels.mean) > max(0.25, 3.5 * noise)
        return scores.mean_square > 3**2 or (scores.in_unit_range and is_off)
    # With mostly zeros among the labels, a sample's size says little about their mean's.
    is_steady = abs(labels.mean) > labels.deviation
    others = [each for each in evidence.scores.values() if each.varies and each.lowest >= 0]
    means = sorted([scores.mean, *(each.mean for each in others)])
    is_the_odd_one = (
        scores.lowest >= 0
        and labels.lowest >= 0
        and len(others) == 2
        and (
            means[-1] > _OTHER_UNIT * means[0]
            and not labels.mean / 3 < scores.mean < 3 * labels.mean
        )
    )
    return (
        scores.highest < labels.lowest
        or scores.lowest > labels.highest
        or scores.mean_square > _OTHER_UNIT**2 * labels.mean_square * (1 if is_steady else 4)
        or (is_steady and scores.mean / labels.mean < 1 / _OTHER_UNIT)
        or is_the_odd_one
    )


def classes_as_scores(evidence: Evidence) -> Iterator[Notice]:
    """`predict` in place of `predict_proba` makes a model look far worse than it is."""
    ranking = [c.metric for c in evidence.conditions if not c.metric.reads_classes]
    if not ranking or evidence.positive is None or evidence.rows < _ENOUGH_ROWS:
        return
    hard = [role for role, scores in evidence.scores.items() if scores.only_bits]
    is_odd_one = len(hard) == 1 < len(evidence.scores) and hard[0] in evidence.roles
    if is_odd_one and evidence.scores[hard[0]].varies:
        yield doubt(
            "classes_as_scores",
            f"The column {evidence.column(hard[0])} holds only 0 and 1, like predicted classes, "
            f"while the other model gives scores, which `{ranking[0].name}` judges very "
            "differently. Give both models' probabilities, or compare classes under `error`.",
        )
