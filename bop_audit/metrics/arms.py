"""An experiment's gain: the difference between the means of its two arms.

A row's kept gain is how much better its outcome is than the worst that is possible.
"""

import numpy as np

from bop_audit.arrays import count_by, ratio, sum_by
from bop_audit.metrics.definition import Condition
from bop_audit.metrics.histograms import histogram
from bop_audit.metrics.observations import Arms, Observed
from bop_audit.tally.comparison import Comparison


def observe_arms(comparison: Comparison, condition: Condition) -> Observed:
    cells, groups = comparison.losses[condition.question].cells, comparison.groups
    arms = [cells.take(cells.keys[-1] == arm) for arm in (0, 1)]
    rows = np.array([count_by(arm.group, arm.count, groups) for arm in arms])
    above_worst = ratio(
        np.array([sum_by(arm.group, arm.sums["gain"], groups) for arm in arms]), rows
    )
    sign = 1 if condition.metric.higher_is_better else -1
    means = condition.worst_value + sign * above_worst
    assert condition.range_bound is not None
    generic, personalized = (histogram(arm, groups) for arm in arms)
    baseline_risk, risk = 0 - sign * means
    return Observed(
        rows.sum(axis=0),
        baseline_risk,
        risk,
        above_worst[1] - above_worst[0],
        Arms(generic, personalized, condition.range_bound, rows, means),
        extra=dict(zip(condition.metric.extra_fields, means, strict=False)),
        pool=(lambda: observe_arms(comparison.everyone, condition)) if groups > 1 else None,
    )
