"""Array types, and grouping on small arrays. NaN stands for a figure that does not exist.

These use NumPy because it has no fixed cost for each call, which small audits depend on.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]
Codes = NDArray[np.integer]


def ratio(top: Counts | Floats, bottom: Counts | Floats) -> Floats:
    """top / bottom, and NaN where the bottom is 0."""
    quotient: Floats = top / np.where(bottom == 0, np.nan, bottom)
    return quotient


def sum_by(index: Codes, values: Counts | Floats, size: int = 0) -> Floats:
    """The sum of the values that share each index, for at least `size` indices."""
    return np.bincount(index, values, size).astype(float, copy=False)


def count_by(index: Codes, count: Counts, size: int) -> Counts:
    """Like `sum_by`, for whole numbers."""
    sums = np.zeros(size, dtype=np.int64)
    np.add.at(sums, index, count)
    return sums


class Distinct(NamedTuple):
    numbers: Counts  # for each row, the number of the distinct row that it equals
    examples: Counts  # for each of those numbers, the position of a row that has it


def distinct(columns: Sequence[Codes]) -> Distinct:
    """Number the distinct rows of some columns, in sorted order. No value may be negative.

    >>> distinct([np.array([7, 3, 7]), np.array([0, 5, 0])]).numbers.tolist()
    [1, 0, 1]
    """
    # The columns become the digits of one key, which is renumbered before it could overflow.
    key, span = np.zeros(len(columns[0]), dtype=np.int64), 1
    for column in columns:
        size = int(column.max(initial=0)) + 1
        if span * size >= 2**63:
            key, span = _without_gaps(key, span)
            column, size = _without_gaps(column.astype(np.int64), size)
        key *= size
        key += column
        span *= size
    key, span = _without_gaps(key, span)
    examples = np.empty(span, dtype=np.int64)
    examples[key] = np.arange(len(key))
    return Distinct(key, examples)


def _without_gaps(key: Counts, span: int) -> tuple[Counts, int]:
    """Keys below `span`, renumbered from 0 in the same order, and how many differ."""
    if span > 4 * len(key) + 4096:
        values, numbers = np.unique(key, return_inverse=True)
        return numbers, len(values)
    used = np.zeros(span, dtype=bool)
    used[key] = True
    return (np.cumsum(used) - 1)[key], int(np.count_nonzero(used))
