"""One section of a tally: a table of keys, and of sums that add up across parts of the rows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bop_audit.arrays import Codes, Counts, Flags, Floats, count_by, distinct, sum_by
from bop_audit.tally.coded import Coded, concatenate


@dataclass(frozen=True)
class Cells:
    """Equal-length columns, with an entry for each combination of group and keys that occurs."""

    group: Codes
    keys: dict[str, Coded]
    count: Counts
    sums: dict[str, Floats]

    def take(self, cells: Flags) -> "Cells":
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


def stack(parts: Sequence[Cells]) -> Cells:
    """The cells of several parts, one below the other. Their groups must be numbered alike."""
    return Cells(
        np.concatenate([part.group for part in parts]),
        {name: concatenate([part.keys[name] for part in parts]) for name in parts[0].keys},
        np.concatenate([part.count for part in parts]),
        {name: np.concatenate([part.sums[name] for part in parts]) for name in parts[0].sums},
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
