"""One section of a tally: a table of keys, and of sums that add up across parts of the rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bop_audit.arrays import Amounts, Codes, Counts, Flags, Floats, count_by, distinct, sum_by
from bop_audit.tally.coded import Coded, concatenate


@dataclass(frozen=True)
class Cells:
    """Equal-length columns, with an entry for each combination of group and keys that occurs."""

    group: Codes
    keys: dict[str, Coded]
    count: Counts
    sums: dict[str, Floats]

    @property
    def people(self) -> Amounts:
        """Each cell's people, of whom an averaged row is only a share."""
        return self.sums.get("people", self.count)

    @property
    def mass(self) -> Amounts:
        """What each cell counts for in an estimate."""
        return self.sums.get("weight", self.people)

    def take(self, cells: Flags | Counts) -> "Cells":
        keys = {name: key.take(cells) for name, key in self.keys.items()}
        sums = {name: values[cells] for name, values in self.sums.items()}
        return Cells(self.group[cells], keys, self.count[cells], sums)

    def merged(self, keys: Iterable[str], sums: Iterable[str]) -> "Cells":
        """These keys and sums alone, sorted, with one cell for each group and set of keys."""
        kept = {name: self.keys[name] for name in keys}
        cell, examples = distinct([self.group, *(key.codes for key in kept.values())])
        size = len(examples)
        return Cells(
            self.group[examples],
            {name: key.take(examples) for name, key in kept.items()},
            count_by(cell, self.count, size),
            pool(cell, self.count, {name: self.sums[name] for name in sums}, size),
        )


def no_cells(keys: Iterable[str], sums: Iterable[str]) -> Cells:
    none = np.zeros(0, dtype=np.int64)
    return Cells(none, dict.fromkeys(keys, Coded([], none)), none, dict.fromkeys(sums, np.zeros(0)))


def stack(parts: Sequence[Cells]) -> Cells:
    """The cells of several parts, one below the other. Their groups must be numbered alike."""
    return Cells(
        np.concatenate([part.group for part in parts]),
        {name: concatenate([part.keys[name] for part in parts]) for name in parts[0].keys},
        np.concatenate([part.count for part in parts]),
        {name: np.concatenate([part.sums[name] for part in parts]) for name in parts[0].sums},
    )


@dataclass(frozen=True)
class Grid:
    """Like `Cells`, once groups are resolved and every key is a whole number. It is sorted."""

    group: Counts
    keys: Counts  # by key and cell
    count: Counts
    sums: dict[str, Floats]

    @classmethod
    def merged(
        cls, group: Codes, keys: Sequence[Codes], count: Counts, sums: Mapping[str, Floats]
    ) -> Self:
        """One cell for each group and set of keys that occur."""
        cell, at = distinct([group, *keys])
        return cls(
            group[at].astype(np.int64),
            np.array([key[at] for key in keys], dtype=np.int64),
            count_by(cell, count, len(at)),
            pool(cell, count, sums, len(at)),
        )

    @property
    def people(self) -> Amounts:
        return self.sums.get("people", self.count)

    @property
    def mass(self) -> Amounts:
        return self.sums.get("weight", self.people)

    def regrouped(self, indices: Sequence[Codes]) -> Self:
        """Each index gives every group a new number. Its numbers lie above the previous one's."""
        number, examples = distinct(list(self.keys))  # once, and not again for each index
        parts = [self.merged(i[self.group], [number], self.count, self.sums) for i in indices]
        return type(self)(
            np.concatenate([part.group for part in parts]),
            self.keys[:, examples[np.concatenate([part.keys[0] for part in parts])]],
            np.concatenate([part.count for part in parts]),
            {name: np.concatenate([part.sums[name] for part in parts]) for name in self.sums},
        )


def pool(index: Codes, count: Counts, sums: Mapping[str, Floats], size: int) -> dict[str, Floats]:
    """Combine the sums of the cells that share an index. An index without cells gets 0.

    Most sums simply add. A name that ends in `lowest` or `highest` keeps the extreme. `squares`
    is taken around the mean of `gain`, so that a large mean costs the variance no digits, and it
    also takes in how far the cells' means lie from their common mean.
    """
    rows = sum_by(index, count, size)
    pooled = {}
    for name, values in sums.items():
        if name.endswith(("lowest", "highest")):
            sign = 1 if name.endswith("highest") else -1
            extremes = np.where(rows > 0, -np.inf, 0)
            with np.errstate(invalid="ignore"):  # NaN is a sum that an old tally lacks
                np.maximum.at(extremes, index, sign * values)
            pooled[name] = sign * extremes + 0.0
        else:
            pooled[name] = sum_by(index, values, size)
    if "squares" in sums:
        distance = sums["gain"] / count - pooled["gain"][index] / rows[index]
        pooled["squares"] += sum_by(index, count * distance**2, size)
    return pooled


def constant_gain_sums(
    count: Counts,
    weights: Mapping[str, Floats],
    baseline: Floats,
    personalized: Floats,
    gain: Floats,
) -> dict[str, Floats]:
    """The sums of a section of losses, for cells in each of which all rows have the same losses.

    `weights` holds the cells' sums of weights, or is empty.
    """
    mass = weights.get("weight", count)
    sums = {"baseline": mass * baseline, "personalized": mass * personalized, "gain": mass * gain}
    sums |= {"lowest": gain, "highest": gain}
    if not weights:
        return sums | {"squares": np.zeros(len(count))}
    squares = weights["weight.squares"]
    return sums | {"cross": squares * gain, "gain.squares": squares * gain**2, **weights}
