"""The pseudo-observation: the worst person whom a sample may have missed.

No test of a mean is valid for every distribution without a limit on single values (Bahadur and
Savage, 1956). Where the spec gives none, the limit is a multiple of what was seen.
"""

from dataclasses import replace

import numpy as np

from bop_audit.arrays import Bins, Counts, Floats, ratio, sum_by
from bop_audit.metrics.definition import Condition
from bop_audit.metrics.observations import RealGains
from bop_audit.metrics.obstacles import LOSS_FACTOR, MIN_AUDIT_ROWS, WEIGHT_FACTOR, too_small


def known_loss_bound(
    condition: Condition, gains: RealGains, rows: Counts, audit_rows: int
) -> float | None:
    """None if the bound is to be `LOSS_FACTOR` times the largest gain."""
    promised, implied = condition.loss_bound, gains.implied_bound
    if promised is not None or implied is None:
        return promised if implied is None else min(promised or implied, implied)
    small = np.any([*too_small(rows, gains.rarer_label_rows).values()], axis=0) & (rows > 0)
    can_estimate = audit_rows >= MIN_AUDIT_ROWS and not small.any()
    return None if can_estimate and 0 < LOSS_FACTOR * gains.largest < implied else implied


def in_pseudo_weights(histograms: list[Bins], max_weight: Floats | float | None) -> list[Bins]:
    """The same histograms, with weights in units of each group's pseudo-observation."""
    if histograms[0].weight is None:
        return histograms
    means = [_mean_weight(bins) for bins in histograms]
    # Each group's heaviest row has the weight 1 in a histogram.
    heaviest_to_mean = 1 / np.fmin.reduce(np.concatenate(means), initial=1)
    scaled = []
    for bins, mean in zip(histograms, means, strict=True):
        assert bins.weight is not None and bins.heaviest is not None
        pseudo_weight = WEIGHT_FACTOR * heaviest_to_mean * mean
        if max_weight is not None:
            pseudo_weight = ratio(np.full(bins.groups, max_weight), bins.heaviest)
        scaled.append(replace(bins, weight=bins.weight / pseudo_weight[bins.group]))
    return scaled


def _mean_weight(bins: Bins) -> Floats:
    assert bins.weight is not None
    total, rows = (
        sum_by(bins.group, each, bins.groups) for each in (bins.rows * bins.weight, bins.rows)
    )
    return ratio(total, rows)
