"""A bootstrap test that every group gains more than required, drawn on each group's counts.

Only the resamples that fall short are counted, and in most groups they are rare. So they are found
by rejection sampling: each resample is a candidate with the chance that Chernoff's bound gives; a
candidate is drawn at rates tilted towards the required gain, and kept with its likelihood ratio.
The count has exactly the distribution of the plain bootstrap's, at a fraction of the draws.
"""

import numpy as np

from bop_audit.arrays import Counts
from bop_audit.stats.randomness import stable_random

MIN_DISAGREEMENTS = 10
MAX_DRAWS = 20_000_000
_ROW_GAINS = np.array([1, -1, 0])  # of a row that is helped, hurt and neither


def p_value(
    helped: Counts, hurt: Counts, rows: Counts, *, required: float, resamples: int, seed: int
) -> float:
    """The p-value against the hypothesis that some group gains no more than `required`.

    A group's p-value is (1 + resamples that gain at most `required`) / (resamples + 1), and the
    largest is returned. It is 1 if the models disagree on fewer than `MIN_DISAGREEMENTS` rows of
    any group.

    Args:
        helped: Each group's rows on which only the personalized model is right.
        hurt: Each group's rows on which only the generic model is right.
        rows: Each group's number of rows.
        required: The gain that a group must exceed.
        resamples: The number of resamples to draw.
        seed: Fixes the draws, so that a stored result can be computed again.

    Both groups gain so clearly that none of 999 resamples falls short:

    >>> helped, hurt, rows = np.array([90, 120]), np.array([10, 20]), np.array([1000, 1000])
    >>> p_value(helped, hurt, rows, required=0, resamples=999, seed=1)
    0.001
    """
    if (helped + hurt < MIN_DISAGREEMENTS).any():
        return 1.0
    shares = np.column_stack([helped, hurt, rows - helped - hurt]) / rows[:, None]
    gain = (helped - hurt) / rows
    newton_step = (gain - required) / np.maximum((helped + hurt) / rows - gain**2, 1e-12)
    tilt = np.clip(newton_step, 0, 5)
    log_bound_per_row = tilt * required + np.log1p(
        (shares * np.expm1(-np.outer(tilt, _ROW_GAINS))).sum(1)
    )
    # Any tilt is valid while its bound is below 1. Otherwise use 0, which is the plain bootstrap.
    tilt = np.where(log_bound_per_row < 0, tilt, 0)
    tilted = shares * np.exp(-np.outer(tilt, _ROW_GAINS))
    tilted /= tilted.sum(axis=1, keepdims=True)

    generator = stable_random(seed)
    candidates = generator.binomial(resamples, np.exp(rows * np.minimum(log_bound_per_row, 0)))
    most_short = 0
    for group in np.lexsort((np.abs(gain - required) * newton_step * rows, -candidates)):
        if candidates[group] <= most_short:
            break  # no later group can have the largest count
        draws = generator.multinomial(rows[group], tilted[group], size=candidates[group])
        net_helped = draws[:, 0] - draws[:, 1]
        shortfall = np.maximum(
            required * rows[group] - net_helped[net_helped / rows[group] <= required], 0
        )
        kept = generator.random_sample(len(shortfall)) < np.exp(-tilt[group] * shortfall)
        most_short = max(most_short, int(kept.sum()))
    return (1 + most_short) / (resamples + 1)
