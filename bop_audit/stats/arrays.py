"""Array types and helpers. Throughout `stats`, NaN stands for a figure that does not exist."""

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]


def ratio(top: Counts | Floats, bottom: Counts | Floats) -> Floats:
    """top / bottom, and NaN where the bottom is 0."""
    quotient: Floats = top / np.where(bottom == 0, np.nan, bottom)
    return quotient


def sums(places: Indices, values: Counts, length: int = 0) -> Floats:
    """The sum of the values at each place. Exact up to 2^53."""
    return np.bincount(places, values, length).astype(float, copy=False)


def distinct(*columns: Counts) -> tuple[Indices, Indices]:
    """One position for each distinct row of the columns, and each row's place among those."""
    order = np.lexsort(columns)
    first = np.zeros(len(order), dtype=bool)
    first[:1] = True
    for column in columns:
        ordered = column[order]
        first[1:] |= ordered[1:] != ordered[:-1]
    place = np.empty_like(order)
    place[order] = np.cumsum(first) - 1
    return order[first], place


def stable_random(seed: int) -> np.random.RandomState:
    """`Generator`'s draws change between NumPy versions, and stored results must recompute."""
    return np.random.RandomState(np.random.PCG64(seed))
