"""How every version of the tally file stores arrays, and the checks on what it reads back.

Released files are read through these types, so they must never change.
"""

import re
from typing import Annotated

import msgspec
import numpy as np

from bop_audit.arrays import Codes, Counts, Floats
from bop_audit.errors import Invalid, data_error
from bop_audit.tally.coded import Coded
from bop_audit.tally.raw import MAX_ROWS

_WHOLE = re.compile(r"0|[1-9][0-9]{0,8}")


class Stored(msgspec.Struct, forbid_unknown_fields=True):
    """A map in the file."""


class StoredIntegers(Stored):
    width: int
    data: bytes


class StoredColumn(Stored):
    values: Annotated[list[str | None], msgspec.Meta(max_length=2**25)]
    codes: StoredIntegers


class StoredNotice(Stored):
    code: str
    detail: str


class StoredAttribute(Stored):
    column: str
    bins: tuple[float, ...] = ()


def pack_integers(numbers: Codes) -> StoredIntegers:
    width = np.min_scalar_type(int(numbers.max(initial=0))).itemsize
    return StoredIntegers(width, numbers.astype(f"<u{width}").tobytes())


def pack_column(column: Coded) -> StoredColumn:
    return StoredColumn(list(column.values), pack_integers(column.codes))


def length_of(packed: StoredIntegers) -> int:
    whole = packed.width in (1, 2, 4, 8) and len(packed.data) % packed.width == 0
    require(whole, "an array is cut short")
    return len(packed.data) // packed.width


def unpack_integers(packed: StoredIntegers, length: int, below: int) -> Codes:
    require(length_of(packed) == length, "its arrays differ in length")
    numbers: Codes = np.frombuffer(packed.data, dtype=f"<u{packed.width}")
    require(not length or int(numbers.max()) < below, "a count or an index is out of range")
    return numbers.astype(np.int64) if packed.width == 8 else numbers


def unpack_counts(packed: StoredIntegers) -> Counts:
    count: Counts = unpack_integers(packed, length_of(packed), MAX_ROWS + 1).astype(np.int64)
    # The sum of floats cannot overflow, and once it is small the sum of integers is exact.
    fits = count.sum(dtype=np.float64) <= 2 * MAX_ROWS and count.sum() <= MAX_ROWS
    require(bool(fits and count.all()), "a count is out of range")
    return count


def unpack_floats(data: bytes, length: int) -> Floats:
    require(len(data) == 8 * length, "its arrays differ in length")
    return np.frombuffer(data, dtype="<f8")


def unpack_column(column: StoredColumn, length: int, below: int | None) -> Coded:
    """If `below` is given, the values must be whole numbers under it, or null."""
    values = set(column.values)
    require(len(values) == len(column.values) <= length, "it lists values that it does not use")
    if below is not None:
        numbers = (_WHOLE.fullmatch(value) and int(value) < below for value in values if value)
        require("" not in values and all(numbers), "a bin or a score is out of range")
    unpacked = Coded(column.values, unpack_integers(column.codes, length, len(values)))
    require(len(unpacked.present()) == len(values), "it lists values that it does not use")
    return unpacked


def require(holds: bool, cause: str) -> None:
    if not holds:
        raise damaged(cause)


def damaged(cause: str) -> Invalid:
    return data_error(
        "corrupt_file",
        f"The tally file is damaged: {cause}. Download it again, or run `bop-audit tally` again.",
    )
