"""A bootstrap test that every group gains more than required, drawn on each group's counts."""

import numpy as np
from scipy import special

from app.stats.arrays import Counts, Floats

MIN_DISAGREEMENTS = 10
MAX_DRAWS = 20_000_000
_DRAWS_AT_ONCE = 16_384
# A group is left undrawn if its chance of changing the answer is below this.
_NEGLIGIBLE = 1e-18


def p_value(
    helped: Counts, hurt: Counts, rows: Counts, *, required: float, resamples: int, seed: int
) -> float:
    """The largest over groups of (1 + resamples that gain at most `required`) / (resamples + 1)."""
    if (helped + hurt < MIN_DISAGREEMENTS).any():
        return 1.0
    shares = np.column_stack([helped, hurt, rows - helped - hurt]) / rows[:, None]
    ceiling = _chance_of_falling_short(shares[:, 0], shares[:, 1], rows, required)
    order = np.lexsort((shares[:, 0] - shares[:, 1], -ceiling))
    generator = np.random.default_rng(seed)
    step = max(1, _DRAWS_AT_ONCE // resamples)
    most = 0
    for start in range(0, len(order), step):
        block = order[start : start + step]
        # Only the largest count matters, and groups come in falling order of their ceiling.
        if special.bdtrc(most, resamples, ceiling[block[0]]) < _NEGLIGIBLE:
            break
        size = rows[block, None]
        draws = generator.multinomial(size, shares[block, None], size=(len(block), resamples))
        short = (draws[..., 0] - draws[..., 1]) / size <= required
        most = max(most, int(short.sum(axis=1).max()))
    return (1 + most) / (resamples + 1)


def _chance_of_falling_short(up: Floats, down: Floats, rows: Counts, required: float) -> Floats:
    """Chernoff's upper bound on the chance that a resample gains at most `required`."""
    gain = up - down
    tilt = np.clip((gain - required) / np.maximum(up + down - gain**2, 1e-12), 0, 5)
    exponent = tilt * required + np.log1p(up * np.expm1(-tilt) + down * np.expm1(tilt))
    chance: Floats = np.exp(np.minimum(rows * exponent, 0))
    return chance
