"""Columns of text with few distinct values, which is what a tally's keys are."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain, compress
from typing import cast

import numpy as np

from bop_audit.arrays import Codes, Counts, Flags


@dataclass(frozen=True)
class Coded:
    """A column of text, as its distinct values and an index into them for each entry."""

    values: Sequence[str | None]
    codes: Codes

    @staticmethod
    def of_integers(numbers: Counts) -> "Coded":
        """A key that holds small whole numbers, with −1 for null."""
        used = np.flatnonzero(np.bincount(numbers + 1))
        names = [str(number - 1) if number else None for number in used.tolist()]
        values = in_order(names)
        codes = np.zeros(used.max(initial=0) + 1, dtype=np.min_scalar_type(len(values)))
        codes[used] = recode(names, values)
        return Coded(values, codes[numbers + 1])

    def compact(self) -> "Coded":
        """The column without the values that no entry has."""
        used = np.bincount(self.codes, minlength=len(self.values)) > 0
        if used.all():
            return self
        return Coded([*compress(self.values, used)], (np.cumsum(used) - 1)[self.codes])

    def take(self, entries: Codes | Flags) -> "Coded":
        return Coded(self.values, self.codes[entries])

    def where(self, test: Callable[[str | None], bool]) -> Flags:
        return np.array([test(value) for value in self.values], dtype=bool)[self.codes]

    def mapped(self, change: Callable[[str | None], str | None]) -> "Coded":
        """The column with each value changed. Values that become equal are merged."""
        changed = [change(value) for value in self.values]
        values = in_order(changed)
        return Coded(values, recode(changed, values)[self.codes])

    def present(self) -> list[str | None]:
        used = np.flatnonzero(np.bincount(self.codes))
        return [self.values[code] for code in used.tolist()]

    def integers(self) -> Counts:
        """The values of a key that holds whole numbers, with −1 for null."""
        numbers = [-1 if value is None else int(value) for value in self.values]
        return np.array(numbers, dtype=np.int64)[self.codes]


def recode(values: Iterable[str | None], onto: Sequence[str | None]) -> Codes:
    """The position of each value in `onto`."""
    position = dict(zip(onto, range(len(onto)), strict=True))
    return np.fromiter(map(position.__getitem__, values), dtype=np.min_scalar_type(len(onto)))


def in_order(values: Iterable[str | None]) -> list[str | None]:
    """The distinct values, sorted, with null last."""
    found = dict.fromkeys(values)  # unlike a set, it keeps the sorted runs that make sorting quick
    nulls = [found.pop(None)] if None in found else []
    return [*sorted(cast("Iterable[str]", found)), *nulls]


def concatenate(parts: Sequence[Coded]) -> Coded:
    if all(part.values is parts[0].values for part in parts):
        return Coded(parts[0].values, np.concatenate([part.codes for part in parts]))
    listed = [*chain.from_iterable(part.values for part in parts)]
    values = in_order(listed)
    codes = recode(listed, values)
    starts = np.cumsum([0, *(len(part.values) for part in parts)]).tolist()
    pieces = [codes[start:][part.codes] for start, part in zip(starts, parts, strict=False)]
    return Coded(values, np.concatenate(pieces))
