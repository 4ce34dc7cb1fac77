"""Group-by on small arrays. NumPy has no fixed cost per call, which small audits depend on."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from bop_audit.tally.cleaned import Counts, Floats

Codes = NDArray[np.integer]
Mask = NDArray[np.bool_]

# The rows of an array of moments. The last four describe baseline − personalized.
BASELINE, PERSONALIZED, GAIN, SQUARES, LOWEST, HIGHEST = range(6)
MOMENTS = 6


@dataclass(frozen=True)
class Coded:
    """A column of text, as its distinct values and an index into them for each entry."""

    values: Sequence[str | None]
    codes: Codes

    def take(self, entries: Codes | Mask) -> "Coded":
        return Coded(self.values, self.codes[entries])

    def where(self, test: Callable[[str | None], bool]) -> Mask:
        return np.array([test(value) for value in self.values], dtype=bool)[self.codes]

    def present(self) -> list[str | None]:
        used = np.flatnonzero(np.bincount(self.codes))
        return [self.values[code] for code in used.tolist()]

    def integers(self) -> Counts:
        """The values of a key that holds whole numbers, with −1 for null."""
        numbers = [-1 if value is None else int(value) for value in self.values]
        return np.array(numbers, dtype=np.int64)[self.codes]


def recode(values: Iterable[str | None], onto: Sequence[str | None]) -> Codes:
    position = {value: code for code, value in enumerate(onto)}
    return np.array([position[value] for value in values], dtype=np.min_scalar_type(len(onto)))


def in_order(values: Iterable[str | None]) -> list[str | None]:
    found = dict.fromkeys(values)  # unlike a set, it keeps the sorted runs that make sorting quick
    return [*sorted(value for value in found if value is not None), *([None] * (None in found))]


def concatenate(parts: Sequence[Coded]) -> Coded:
    values = in_order(value for part in parts for value in part.values)
    codes = recode((value for part in parts for value in part.values), values)
    starts = np.cumsum([0, *(len(part.values) for part in parts)]).tolist()
    pieces = [codes[start:][part.codes] for start, part in zip(starts, parts, strict=False)]
    return Coded(values, np.concatenate(pieces))


def distinct(columns: Sequence[Codes]) -> tuple[Counts, Counts]:
    """Number the distinct rows in sorted order: each row's number, and a row for each number."""
    key = np.zeros(len(columns[0]), dtype=np.int64)
    span = 1
    for column in columns:
        size = int(column.max(initial=0)) + 1
        if span * size >= 2**63:
            key, span = _renumber(key, span)
        key *= size
        key += column
        span *= size
    key, span = _renumber(key, span)
    examples = np.empty(span, dtype=np.int64)
    examples[key] = np.arange(len(key))
    return key, examples


def _renumber(key: Counts, span: int) -> tuple[Counts, int]:
    if span > 4 * len(key) + 4096:
        values, numbers = np.unique(key, return_inverse=True)
        return numbers, len(values)
    used = np.zeros(span, dtype=bool)
    used[key] = True
    return (np.cumsum(used) - 1)[key], int(np.count_nonzero(used))


def total(index: Codes, count: Counts, size: int) -> Counts:
    sums = np.zeros(size, dtype=np.int64)
    np.add.at(sums, index, count)
    return sums


def pool(index: Codes, count: Counts, moments: Floats, size: int) -> Floats:
    """Merge [moment, entry] by `index`. Squares stay centred, so large means cost no digits."""
    rows = np.bincount(index, count, size)
    divisor = np.maximum(rows, 1)
    pooled = np.zeros((MOMENTS, size))
    for moment in (BASELINE, PERSONALIZED, GAIN):
        mean = np.bincount(index, count * moments[moment], size) / divisor
        # A second pass takes back the rounding of the long sum.
        mean += np.bincount(index, count * (moments[moment] - mean[index]), size) / divisor
        pooled[moment] = mean
    between = count * (moments[GAIN] - pooled[GAIN][index]) ** 2
    pooled[SQUARES] = np.bincount(index, moments[SQUARES] + between, size)
    pooled[LOWEST, rows > 0], pooled[HIGHEST, rows > 0] = np.inf, -np.inf
    np.minimum.at(pooled[LOWEST], index, moments[LOWEST])
    np.maximum.at(pooled[HIGHEST], index, moments[HIGHEST])
    return pooled
