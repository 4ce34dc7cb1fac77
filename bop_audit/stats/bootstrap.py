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
_ROW_GAINS = np.array([1, -1, 0])


def p_value(
    helped: Counts, hurt: Counts, rows: Counts, *, required: float, resamples: int, seed: int
) -> float:
    """The largest over groups of (1 + resamples that gain at most `required`) / (resamples + 1)."""
    if (helped + hurt < MIN_DISAGREEMENTS).any():
        return 1.0
    shares = np.column_stack([helped, hurt, rows - helped - hurt]) / rows[:, None]
    gain = (helped - hurt) / rows
    step = (gain - required) / np.maximum((helped + hurt) / rows - gain**2, 1e-12)
    tilt = np.clip(step, 0, 5)
    exponent = tilt * required + np.log1p((shares * np.expm1(-np.outer(tilt, _ROW_GAINS))).sum(1))
    # Any tilt is valid while its bound is below 1, and none at all is the plain bootstrap.
    tilt = np.where(exponent < 0, tilt, 0)
    tilted = shares * np.exp(-np.outer(tilt, _ROW_GAINS))
    tilted /= tilted.sum(axis=1, keepdims=True)

    generator = stable_random(seed)
    candidates = generator.binomial(resamples, np.exp(rows * np.minimum(exponent, 0)))
    most = 0
    for group in np.lexsort((np.abs(gain - required) * step * rows, -candidates)):
        if candidates[group] <= most:
            break  # no later group can have the largest count
        draws = generator.multinomial(rows[group], tilted[group], size=candidates[group])
        net = draws[:, 0] - draws[:, 1]
        shortfall = np.maximum(required * rows[group] - net[net / rows[group] <= required], 0)
        kept = generator.random_sample(len(shortfall)) < np.exp(-tilt[group] * shortfall)
        most = max(most, int(kept.sum()))
    return (1 + most) / (resamples + 1)
