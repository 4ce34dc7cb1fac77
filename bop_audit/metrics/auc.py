"""The area under the ROC curve: the chance that a positive row scores above a negative one.

Ties count half, and the risk is 1 − AUC. A group's AUC ranks its own people only. Everything here
comes from the tally's sums of placements.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bop_audit.arrays import Counts, Floats, count_by, ratio, sum_by
from bop_audit.metrics.definition import Condition, Inputs, Metric
from bop_audit.metrics.histograms import histogram, weights_by_group
from bop_audit.metrics.observations import Observed, Placements, SurveyError
from bop_audit.metrics.survey_errors import clustered
from bop_audit.tally.comparison import EACH_GROUP, Comparison, ScoreCells
from bop_audit.tally.sections import pool

_FIELDS = "generic_auc", "personalized_auc"
_NOISE = 1e-13  # equal weights, added up in another order, differ by less


def _observe_ranks(comparison: Comparison) -> Observed:
    ranks, groups, design = comparison.ranks, comparison.groups, comparison.design
    assert ranks is not None
    cells = ranks.within(EACH_GROUP, ranks.cells)
    negatives, positives = cells.take(~cells.positive), cells.take(cells.positive)
    sums = pool(positives.group, positives.count, positives.sums, groups)
    has_an_auc = count_by(negatives.group, negatives.count, groups) > 0
    has_an_auc &= count_by(cells.group, cells.count, groups) == ranks.rows
    mass = sum_by(positives.group, positives.mass, groups) * has_an_auc
    before, after = (
        np.clip(ratio(sums[name], mass), 0, 1) for name in ("baseline", "personalized")
    )
    gain = np.where(np.abs(after - before) < _NOISE, 0, after - before)
    survey = None
    if ranks.by_cluster and design and design.strata is not None:
        survey = _clustered_error(ranks.within(EACH_GROUP, ranks.by_cluster), gain, design.strata)
    return Observed(
        rows=ranks.rows,
        baseline_risk=1 - before,
        risk=1 - after,
        gain=gain,
        sample=Placements(
            histogram(negatives, groups), histogram(positives, groups), sums["rounding.highest"]
        ),
        extra=dict(zip(_FIELDS, (before, after), strict=True)),
        weights=weights_by_group(cells, groups),
        survey=survey,
    )


def _clustered_error(cells: ScoreCells, gain: Floats, strata: Counts) -> SurveyError:
    """Each class's centred changes of placement count over that class's own weight."""
    of_class = 2 * cells.group + cells.positive
    centred = np.nan_to_num(cells.sums["gain"] - gain[cells.group] * cells.mass)
    residual = centred / sum_by(of_class, cells.mass)[of_class]
    return clustered(len(gain), cells.group, cells.steps[0], residual, cells.mass, strata)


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
    risk_words="ranking error",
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
