"""Random numbers that every version of NumPy draws alike, since stored results must recompute."""

import numpy as np


def stable_random(seed: int) -> np.random.RandomState:
    """A stream of random numbers that depends on `seed` alone.

    NumPy has frozen the draws of `RandomState`. Those of `Generator` change between versions.

    Args:
        seed: Any whole number that is not negative.

    >>> stable_random(7).binomial(1000, 0.5, size=3).tolist()
    [500, 488, 486]
    """
    return np.random.RandomState(np.random.PCG64(seed))
