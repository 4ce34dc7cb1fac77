"""The area under the ROC curve: the chance that a positive row scores above a negative one.

Ties count half, and the risk is 1 − AUC. A group's AUC ranks its own people only. Each AUC comes
from that model's counts in fine steps, and the gain's spread from both models' in coarse steps.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bop_audit.arrays import (
    Bins,
    Counts,
    Flags,
    Floats,
    binary_size,
    count_by,
    distinct,
    ratio,
    sum_by,
)
from bop_audit.metrics.definition import Condition, Inputs, Metric
from bop_audit.metrics.histograms import histogram, weights_by_group
from bop_audit.metrics.observations import Observed, Placements, SurveyError
from bop_audit.metrics.survey_errors import clustered
from bop_audit.tally.comparison import Comparison, Ranks, ScoreCells
from bop_audit.tally.sections import Grid, pool
from bop_audit.tally.shape import COARSE_STEPS, FINE_STEPS

_FIELDS = "generic_auc", "personalized_auc"
_NOISE = 1e-13  # equal weights, added up in another order, differ by less


@dataclass(frozen=True)
class _Ranking:
    """How one model ranks each group's people."""

    auc: Floats
    rounding: Floats  # the most by which the steps could have moved the AUC
    placement: Floats  # of the people in each of the model's cells


def _ranking(cells: ScoreCells, groups: int) -> _Ranking:
    step_of, examples = distinct([cells.group, cells.steps[0]])
    group, steps = cells.group[examples], len(examples)
    positives = sum_by(step_of, cells.mass * cells.positive, steps)
    negatives = sum_by(step_of, cells.mass * ~cells.positive, steps)
    all_positives, all_negatives = (
        sum_by(group, positives, groups),
        sum_by(group, negatives, groups),
    )

    def share_below(counts: Floats, totals: Floats) -> Floats:
        if "weight" in cells.sums:  # or a heavy group would cost the next one its digits
            counts, totals = np.nan_to_num(ratio(counts, totals[group])), np.sign(totals)
        before_group = np.cumsum(totals) - totals
        return ratio(np.cumsum(counts) - counts / 2 - before_group[group], totals[group])

    of_positives = share_below(negatives, all_negatives)
    of_negatives = 1 - share_below(positives, all_positives)
    # Pairs in one step count as ties. Unless the step holds a single score, they may be none.
    scores = pool(step_of, cells.count, cells.sums, steps)
    unsure = positives * negatives * (scores.get("lowest") != scores.get("highest"))
    return _Ranking(
        auc=ratio(sum_by(group, positives * of_positives, groups), all_positives),
        rounding=ratio(sum_by(group, unsure, groups), 2 * all_positives * all_negatives),
        placement=np.where(cells.positive, of_positives[step_of], of_negatives[step_of]),
    )


def _in_coarse_steps(
    cells: ScoreCells, placement: Floats, joint: ScoreCells, joint_step: Counts
) -> tuple[Floats, Floats]:
    """For each joint cell, the mean and spread of one model's placements in its coarse step."""
    coarse = cells.steps[0] // (FINE_STEPS // COARSE_STEPS)
    pairs = (cells.group, joint.group), (cells.positive, joint.positive), (coarse, joint_step)
    place, examples = distinct([np.concatenate(pair).astype(np.int64) for pair in pairs])
    own, wanted = np.split(place, [len(coarse)])
    steps = Bins(len(examples), own, cells.mass.astype(float), placement, 0 * placement)
    _, mean, spread = steps.moments()
    return mean[wanted], spread[wanted]


def _placements(ranks: Ranks, groups: int, before: _Ranking, after: _Ranking) -> Placements:
    joint = ranks.joint
    old, old_spread = _in_coarse_steps(ranks.baseline, before.placement, joint, joint.steps[0])
    new, new_spread = _in_coarse_steps(ranks.personalized, after.placement, joint, joint.steps[1])
    # How the two models' placements go together inside a coarse step is not known, so the worst
    # is assumed. Otherwise scores that crowd into one step would seem to have no spread at all.
    change, spread = np.nan_to_num(new - old), np.nan_to_num(old_spread + new_spread)

    def of_class(cells: Flags) -> Bins:
        group, rows, mean = joint.group[cells], joint.count[cells], change[cells]
        if "weight" not in joint.sums:
            size = binary_size(mean)
            return Bins.merged(groups, group, size, rows.astype(float), mean, spread[cells])
        sums = {name: values[cells] for name, values in joint.sums.items()}
        squares = sums["weight.squares"]
        sums |= {"gain": sums["weight"] * mean, "cross": squares * mean}
        sums["gain.squares"] = squares * (mean**2 + spread[cells] ** 2)
        keys = [binary_size(mean), joint.steps[2][cells]]
        return histogram(Grid.merged(group, keys, rows, sums), groups)

    rounding = before.rounding + after.rounding
    return Placements(of_class(~joint.positive), of_class(joint.positive), rounding)


def _clustered_error(ranks: Ranks, groups: int, strata: Counts) -> SurveyError:
    """Each class's centred placements count over that class's own weight."""
    parts = []
    for sign, cells in zip((-1, 1), ranks.by_cluster, strict=True):
        ranking, of_class = _ranking(cells, groups), 2 * cells.group + cells.positive
        centred = np.nan_to_num(ranking.placement - ranking.auc[cells.group])
        residual = sign * cells.mass * centred / sum_by(of_class, cells.mass)[of_class]
        parts.append((cells.group, cells.steps[1], residual, cells.mass))
    group, cluster, residual, mass = map(np.concatenate, zip(*parts, strict=True))
    return clustered(groups, group, cluster, residual, mass, strata)


def _observe_ranks(comparison: Comparison) -> Observed:
    ranks, groups, design = comparison.ranks, comparison.groups, comparison.design
    assert ranks is not None
    before, after = (_ranking(cells, groups) for cells in (ranks.baseline, ranks.personalized))
    strata = None if design is None else design.strata
    return Observed(
        rows=count_by(ranks.joint.group, ranks.joint.count, groups),
        baseline_risk=1 - before.auc,
        risk=1 - after.auc,
        gain=np.where(np.abs(after.auc - before.auc) < _NOISE, 0, after.auc - before.auc),
        sample=_placements(ranks, groups, before, after),
        extra=dict(zip(_FIELDS, (before.auc, after.auc), strict=True)),
        weights=weights_by_group(ranks.joint, groups),
        survey=None if strata is None else _clustered_error(ranks, groups, strata),
    )


def _observe(comparison: Comparison, _: Condition) -> Observed:
    return replace(_observe_ranks(comparison), pool=lambda: _observe_ranks(comparison.everyone))


def _check(condition: Condition) -> Iterator[tuple[str, str]]:
    if condition.max_difference is not None:
        yield (
            "max_difference",
            "Under `auc` a row has no loss of its own to limit: remove `max_difference`.",
        )


AUC = Metric(
    name="auc",
    words="AUC",
    explanation=(
        "AUC is the chance that a positive case scores above a negative one. A group’s AUC ranks "
        "its own people only, so it cannot see scores that are too high or too low for all of them."
    ),
    inputs=Inputs.RANKS,
    needs_two_classes=True,
    loss_bound=1.0,
    merit_fields=_FIELDS,
    extra_fields=(*_FIELDS, "standard_error"),
    check=_check,
    observe=_observe,
)
