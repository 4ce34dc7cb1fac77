"""Array types, and grouping on small arrays. NaN stands for a figure that does not exist.

These use NumPy because it has no fixed cost for each call, which small audits depend on.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Counts = NDArray[np.int64]
Floats = NDArray[np.float64]
Amounts = Counts | Floats  # numbers of people, or the sums of their weights
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]
Codes = NDArray[np.integer]
# A mean such as 0.25 lies on a bin's edge, where the order of a sum must not decide its bin.
ABOVE_ROUNDING = 1 + 2.0**-36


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
    """Number the distinct rows of some columns, in sorted order.

    >>> distinct([np.array([7, 3, 7]), np.array([0, 5, 0])]).numbers.tolist()
    [1, 0, 1]
    """
    # The columns become the digits of one key, which is renumbered before it could overflow.
    rows = len(columns[0])
    key, span = np.zeros(rows, dtype=np.int64), 1
    for column in columns if rows else ():
        lowest = int(column.min())
        size = int(column.max()) - lowest + 1
        if size == 1:
            continue
        if span * size >= 2**63:
            key, span = _without_gaps(key, span)
            column, size = _without_gaps(column.astype(np.int64) - lowest, size)
            lowest = 0
        if span > 1:
            key *= size
        key += column
        if lowest:
            key -= lowest
        span *= size
    key, span = _without_gaps(key, span)
    examples = np.empty(span, dtype=np.int64)
    examples[key] = np.arange(rows)
    return Distinct(key, examples)


def _without_gaps(key: Counts, span: int) -> tuple[Counts, int]:
    """Keys below `span`, renumbered from 0 in the same order, and how many differ."""
    if span <= 8 * len(key) + 4096:
        used = np.zeros(span, dtype=bool)
        used[key] = True
        present = np.flatnonzero(used)
        if len(present) == span:
            return key, span
        numbers = np.empty(span, dtype=np.int64)
        numbers[present] = np.arange(len(present))
        return numbers.take(key), len(present)
    bits = len(key).bit_length()
    if span << bits >= 2**63:
        values, numbers = np.unique(key, return_inverse=True)
        return numbers, len(values)
    # Sorting keys that carry their positions is three times as quick as `argsort`.
    packed = np.sort(key << bits | np.arange(len(key)))
    in_order = np.cumsum(np.diff(packed >> bits, prepend=packed[:1] >> bits) > 0)
    numbers = np.empty(len(key), dtype=np.int64)
    numbers[packed & (1 << bits) - 1] = in_order
    return numbers, int(in_order[-1]) + 1 if len(key) else 0


@dataclass(frozen=True)
class Bins:
    """A histogram for each of some groups: arrays with an entry for each bin, sorted by group."""

    groups: int
    group: Codes
    rows: Floats
    mean: Floats
    spread: Floats  # the standard deviation inside the bin
    weight: Floats | None = None  # of each row in the bin, where its group's heaviest row has 1
    heaviest: Floats | None = None  # what that row weighs in each group

    @staticmethod
    def merged(
        groups: int, group: Codes, key: Codes, rows: Floats, mean: Floats, spread: Floats
    ) -> "Bins":
        """Pool the entries that share a group and a key. They may come in any order."""
        place, examples = distinct([group, key])
        return Bins(groups, group[examples], *_moments(place, rows, mean, spread, len(examples)))

    @staticmethod
    def interleaved(first: "Bins", second: "Bins") -> "Bins":
        """Twice as many groups: each of the first's, followed by the same one of the second's."""
        group = np.concatenate([2 * first.group, 2 * second.group + 1])
        order = np.argsort(group, kind="stable")
        pairs = (first.rows, second.rows), (first.mean, second.mean), (first.spread, second.spread)
        rows, mean, spread = (np.concatenate(pair)[order] for pair in pairs)
        weight = None
        if first.weight is not None and second.weight is not None:
            weight = np.concatenate([first.weight, second.weight])[order]
        return Bins(2 * first.groups, group[order], rows, mean, spread, weight)

    def of(self, groups: Indices) -> "Bins":
        """These groups alone, numbered from 0. Their positions must rise."""
        numbers = np.full(self.groups, -1)
        numbers[groups] = np.arange(len(groups))
        group = numbers[self.group]
        kept = group >= 0
        weight = None if self.weight is None else self.weight[kept]
        rows, mean, spread = self.rows[kept], self.mean[kept], self.spread[kept]
        return Bins(len(groups), group[kept], rows, mean, spread, weight)

    def negated(self) -> "Bins":
        return replace(self, mean=-self.mean)

    def scaled(self, factor: Floats) -> "Bins":
        """The same distributions, with each group's rows multiplied by its factor."""
        return replace(self, rows=self.rows * factor[self.group])

    def moments(self) -> tuple[Floats, Floats, Floats]:
        """Each group's rows, mean and standard deviation.

        With weights, the deviation is the one that makes a mean of equal rows as uncertain.
        """
        if self.weight is None:
            return _moments(self.group, self.rows, self.mean, self.spread, self.groups)
        mass = self.rows * self.weight
        rows, total, weighted = (
            sum_by(self.group, each, self.groups) for each in (self.rows, mass, mass * self.mean)
        )
        centre = ratio(weighted, total)
        deviations = self.spread**2 + (self.mean - centre[self.group]) ** 2
        squares = sum_by(self.group, mass * self.weight * deviations, self.groups)
        return rows, centre, ratio(np.sqrt(rows * squares), total)


def _moments(
    index: Codes, rows: Floats, mean: Floats, spread: Floats, size: int
) -> tuple[Floats, Floats, Floats]:
    total = sum_by(index, rows, size)
    centre = ratio(sum_by(index, rows * mean, size), total)
    squares = sum_by(index, rows * (spread**2 + (mean - centre[index]) ** 2), size)
    return total, centre, np.sqrt(ratio(squares, total))


def binary_size(values: Floats) -> Counts:
    """Each float's first 12 bits, which are its sign and its power of two."""
    nudged = np.ascontiguousarray(values * ABOVE_ROUNDING + 0.0)
    return (nudged.view(np.uint64) >> np.uint64(52)).astype(np.int64)


def whole_people(shares: Amounts) -> Floats:
    """Shares of people, rounded. A half goes the same way in whichever order they were added."""
    return np.asarray(np.floor(np.round(shares, 4) + 0.5))


def or_null(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def with_nulls(values: Floats) -> list[Any]:
    """Nested lists in the shape of the array."""
    finite = np.isfinite(values)
    plain = values if finite.all() else np.where(finite, values, np.array(None))
    return plain.tolist()  # type: ignore[no-any-return]
