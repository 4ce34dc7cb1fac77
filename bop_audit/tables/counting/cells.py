"""Sort a batch's rows into cells.

Polars would group the rows anew for each section, and comparing texts is most of that work. So
the keys that all sections share are settled once, and each section adds only its own.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from bop_audit.arrays import Codes, Counts, Distinct, distinct

Hashes = NDArray[np.uint64]
_FEW_ROWS = 4096  # below this, sorting is as quick as a table of slots
_ODD = 0x9E3779B97F4A7C15  # multiplying by it carries every bit of a hash into the top ones


def hashed(
    rows: pl.DataFrame, columns: Sequence[str], start: Hashes | None = None
) -> Hashes | None:
    """A hash of each row's values in these columns, added to those of earlier columns.

    Even among a million kinds of row, the chance that two share a hash is 3 in 100 million.
    """
    if not columns:
        return start
    hashes: Hashes = pl.DataFrame([rows[name] for name in columns]).hash_rows().to_numpy()
    return hashes if start is None else start * np.uint64(_ODD) + hashes


def cells_of(hashes: Hashes | None, integers: Sequence[Codes]) -> Distinct:
    """Number the combinations of a hash and some whole numbers, in any order."""
    return distinct([*integers] if hashes is None else [_slots(hashes, bits=12), *integers])


def _slots(hashes: Hashes, bits: int) -> Counts:
    """Each hash takes the slot that its top bits name. Those that find it taken try again."""
    if len(hashes) < _FEW_ROWS:
        return np.unique(hashes, return_inverse=True)[1]
    hashes = hashes * np.uint64(_ODD)
    slots = (hashes >> np.uint64(64 - bits)).view(np.int64)
    holders = np.zeros(1 << bits, dtype=np.uint64)
    holders[slots] = hashes
    pushed_out = np.flatnonzero(holders.take(slots) != hashes)
    if len(pushed_out):
        slots[pushed_out] = (1 << bits) + _slots(hashes[pushed_out], len(pushed_out).bit_length())
    return slots


def as_integers(key: pl.Series) -> Codes:
    """A key that is made from a number, with −1 for null."""
    return (key.cast(pl.Int32).fill_null(-1) if key.has_nulls() else key).to_numpy()
