"""Predictions that point the wrong way: those of the other class, or a model's confidence."""

import math
from collections.abc import Iterator

import numpy as np
from scipy import special

from bop_audit.arrays import Counts, sum_by
from bop_audit.metrics.definition import Inputs
from bop_audit.tables.cleaning.doubts.evidence import Evidence, Numbers, doubt
from bop_audit.tally.cleaned import Notice

# A model of pure noise is "shown" to be worse than chance this often.
_SHOWN = 2e-4
_SUGGESTED = 0.05
_FEWEST_OF_A_CLASS = 5


def confidences(evidence: Evidence) -> Iterator[Notice]:
    if evidence.positive is None or evidence.amounts is not None:
        return
    for role, scores in evidence.suspects.items():
        if not (scores.lowest >= 0.5 and scores.in_unit_range and scores.varies):
            continue
        too_few = _at_most(evidence.positives, evidence.rows, scores.mean) < 1e-3
        if too_few and scores.mean - evidence.prevalence > 0.1:
            # Scores that are only ranked, or cut high up, need not be probabilities to be of use.
            cuts = evidence.thresholds(role)
            inputs = {condition.metric.inputs for condition in evidence.conditions}
            as_ranks = inputs <= {Inputs.RANKS, Inputs.CLASSES} and min(cuts, default=1) > 0.5
            if not as_ranks or _scores_against_labels(evidence, role, direction=-1) > 1e-3:
                yield doubt(
                    "confidence_as_probability",
                    f"No score in the column {evidence.column(role)} is under 0.5, and their mean "
                    f"is {scores.mean:.2f} while {evidence.prevalence:.0%} of the labels are "
                    "positive. They look like the confidence in the predicted class, or the "
                    "probability of the other class. Give the probability of `positive_label`.",
                )


def worse_than_chance(evidence: Evidence) -> Iterator[Notice]:
    if len(evidence.resolved.classes.names) < 2 or (evidence.scores and evidence.positive is None):
        return
    judge = _scores_reversed if evidence.scores else _classes_reversed
    for role in evidence.roles:
        if judge(evidence, role):
            yield doubt(
                "worse_than_chance",
                f"The column {evidence.column(role)} does worse than guessing, as if its "
                "predictions were for another class. Check that it and the labels code the classes "
                "alike, and that scores rise with the chance of `positive_label`.",
            )


def _scores_reversed(evidence: Evidence, role: str) -> bool:
    scores = evidence.scores[role]
    p_value = _scores_against_labels(evidence, role)
    if (
        scores.in_unit_range
        and scores.varies
        and p_value <= 0.5
        and _mirrored(evidence, scores.mean)
    ):
        return True
    if p_value < _SHOWN or not p_value < _SUGGESTED or len(evidence.scores) < 2:
        return p_value < _SHOWN
    first, second = evidence.scores.values()
    covariance = evidence.cells.sums["product"].sum() / evidence.rows - first.mean * second.mean
    return _opposed(covariance, first.deviation * second.deviation, evidence.rows)


def _scores_against_labels(evidence: Evidence, role: str, direction: int = 1) -> float:
    """The p-value for positives scoring lower than negatives; with a direction of −1, higher."""
    assert evidence.positive is not None
    positives, negatives = (
        Numbers.of(evidence.cells.take(cells), role)
        for cells in (evidence.positive, ~evidence.positive)
    )
    everyone, difference = evidence.scores[role], direction * (positives.mean - negatives.mean)
    if not difference < 0:
        return 1.0
    # Out-of-fold predictions of a model without features lean a little against the labels.
    least = 0.1 * everyone.deviation
    if everyone.in_unit_range:
        least = max(least, 0.1 * min(everyone.mean, 1 - everyone.mean))
    if -difference < least or min(positives.rows, negatives.rows) < _FEWEST_OF_A_CLASS:
        return 0.5
    # Either usual standard error can be too small for skewed scores, so the larger one is used.
    classes = positives, negatives
    pooled = sum(each.rows * each.deviation**2 for each in classes) / (evidence.rows - 2)
    variance = max(
        sum(pooled / each.rows for each in classes),
        sum(each.deviation**2 / (each.rows - 1) for each in classes),
    )
    if not variance:
        return 0.0
    return float(special.stdtr(evidence.rows - 2, difference / math.sqrt(variance)))


def _classes_reversed(evidence: Evidence, role: str) -> bool:
    resolved, main = evidence.resolved, evidence.cells
    label = resolved.labels(main)
    roles = resolved.shape.roles_in(evidence.part)
    models = {each: resolved.predicted(main, each, None) for each in roles}
    if role == "generic" and (models["personalized"] == label).all():
        return False  # a model without a mistake harms nobody, whatever the other column means
    if len(resolved.classes.names) > 2:
        shares = [
            sum_by(each, main.count, len(resolved.classes.names)) / evidence.rows
            for each in (label, models[role])
        ]
        chance, hits = float(shares[0] @ shares[1]), int(main.count[label == models[role]].sum())
        return (
            hits < 0.8 * chance * evidence.rows and _at_most(hits, evidence.rows, chance) < _SHOWN
        )
    table = _crossed(label, models[role], main.count)
    if not (table.sum(axis=0).all() and table.sum(axis=1).all()):
        return False
    rates = table[:, 1] / table.sum(axis=1)
    selected, positives = table[:, 1].sum() / evidence.rows, int(table[1].sum())
    if rates[1] <= rates[0] and _mirrored(evidence, selected, positives):
        return True
    p_value = _fisher(table) if rates[1] < rates[0] - 0.04 else 1.0
    if p_value < _SHOWN or not p_value < _SUGGESTED or len(models) < 2:
        return p_value < _SHOWN
    return _fisher(_crossed(models[roles[0]], models["personalized"], main.count)) < 1e-3


def _mirrored(evidence: Evidence, mean: float, positives: int | None = None) -> bool:
    """Whether the mean prediction is that of the other class, for a rare or very common outcome."""
    positives = evidence.positives if positives is None else positives
    share = positives / evidence.rows
    below = _at_most(positives, evidence.rows, mean)
    above = _at_most(evidence.rows - positives, evidence.rows, 1 - mean)
    return abs(mean - share) > 0.5 and abs(mean - (1 - share)) < 0.2 and min(below, above) < 1e-6


def _opposed(covariance: float, deviations: float, rows: int) -> bool:
    """Two real models of one outcome go together. One that is reversed goes against the other."""
    return covariance < -max(0.3, 3.1 / math.sqrt(rows)) * deviations < 0


def _crossed(first: Counts, second: Counts, count: Counts) -> Counts:
    return sum_by(2 * first + second, count, 4).astype(np.int64).reshape(2, 2)


def _fisher(table: Counts) -> float:
    """Fisher's one-sided p-value against so few rows on the diagonal."""
    (a, b), (c, d) = table.tolist()
    rows = a + b + c + d
    margins = (a + b) * (c + d) * (a + c) * (b + d)
    if a * d >= b * c:
        return 1.0
    if min(a, d) > 1000:  # the normal approximation is then close
        return float(special.ndtr((a * d - b * c) * math.sqrt((rows - 1) / margins)))
    moved = np.arange(min(a, d) + 1.0)
    cells = np.array([a - moved, b + moved, c + moved, d - moved])
    logs = special.gammaln(np.array([a + b, c + d, a + c, b + d]) + 1.0).sum()
    logs -= special.gammaln(rows + 1.0) + special.gammaln(cells + 1).sum(axis=0)
    return float(np.exp(np.minimum(logs, 0)).sum())


def _at_most(hits: int, trials: int, chance: float) -> float:
    return 1.0 if hits >= trials else float(special.betaincc(hits + 1, trials - hits, chance))
