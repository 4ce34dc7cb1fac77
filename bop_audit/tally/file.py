"""The tally file, as docs/scale.md describes it. Every later release must open version 1."""

import sys
from typing import Annotated

import msgspec
import numpy as np
import zstandard

from bop_audit.errors import Invalid, TooLarge, data_error
from bop_audit.tally.arrays import HIGHEST, LOWEST, MOMENTS, SQUARES, Coded, Codes, total
from bop_audit.tally.cleaned import Counts, Floats, Notice
from bop_audit.tally.raw import MAX_ROWS, Cells, Tally
from bop_audit.tally.shape import Shape

MAGIC = b"\x89BOPTALLY\n"
VERSION = 1
_LARGEST_MOMENT = 1e125  # above any loss that the reader lets through, and safe to square


class _Integers(msgspec.Struct, forbid_unknown_fields=True):
    width: int
    data: bytes


class _Column(msgspec.Struct, forbid_unknown_fields=True):
    values: Annotated[list[str | None], msgspec.Meta(max_length=2**25)]
    codes: _Integers


class _Section(msgspec.Struct, forbid_unknown_fields=True):
    group: _Integers
    keys: dict[str, _Column]
    count: _Integers
    moments: bytes | None


class _Document(msgspec.Struct, forbid_unknown_fields=True):
    shape: Shape
    groups: list[_Column]
    sections: dict[str, _Section]
    notices: list[Notice]


def encode(tally: Tally) -> bytes:
    sections = {
        name: _Section(
            _pack(cells.group),
            {role: _pack_column(key) for role, key in cells.keys.items()},
            _pack(cells.count),
            None if cells.moments is None else cells.moments.astype("<f8").tobytes(),
        )
        for name, cells in tally.sections.items()
    }
    groups = [_pack_column(column) for column in tally.groups]
    body = msgspec.msgpack.encode(_Document(tally.shape, groups, sections, list(tally.notices)))
    frame = zstandard.ZstdCompressor(write_checksum=True).compress(body)
    return MAGIC + VERSION.to_bytes(2, "little") + frame


def decode(data: bytes, *, max_bytes: int = sys.maxsize, max_cells: int = sys.maxsize) -> Tally:
    """Open a tally from anywhere. `max_bytes` bounds its size once expanded."""
    try:
        document = msgspec.msgpack.decode(_expand(data, max_bytes), type=_Document)
    except (msgspec.DecodeError, zstandard.ZstdError, UnicodeError, RecursionError):
        raise _damaged("it is cut short or altered") from None
    shape = document.shape
    layout = {name: set(section.keys) for name, section in document.sections.items()}
    _require(
        layout == {name: set(roles) for name, roles in shape.sections.items()}
        and len(document.groups) == len(shape.attributes) > 0,
        "its columns are not those that it names",
    )
    cells = sum(_length(section.count) for section in document.sections.values())
    size = _length(document.groups[0].codes)
    if cells > max_cells:
        raise TooLarge(
            "too_large", f"The tally has over {max_cells:,} cells: use fewer groups or classes."
        )
    _require(size <= cells, "it has groups without rows")
    steps = shape.steps
    groups = tuple(
        _unpack_column(column, size, steps.get(role))
        for role, column in zip(shape.group_roles, document.groups, strict=True)
    )
    sections = {
        name: _unpack_section(document.sections[name], name, shape, size) for name in shape.sections
    }
    rows = [total(section.group, section.count, size) for section in sections.values()]
    _require(bool(rows[0].all()), "it has groups without rows")
    _require(all((other == rows[0]).all() for other in rows), "its sections disagree")
    _require(
        len(document.notices) <= 1000
        and all(n.code.isidentifier() and len(n.code + n.detail) < 5000 for n in document.notices),
        "its warnings are malformed",
    )
    return Tally(shape, groups, sections, tuple(document.notices))


def _expand(data: bytes, max_bytes: int) -> bytes:
    start = len(MAGIC) + 2
    _require(data.startswith(MAGIC) and len(data) > start, "it does not start as a tally does")
    version = int.from_bytes(data[len(MAGIC) : start], "little")
    if version != VERSION:
        raise data_error(
            "tally_version",
            f"The tally file has version {version}, and this release reads version {VERSION}. "
            "Upgrade bop-audit here, or tally the rows with this release.",
        )
    frame = memoryview(data)[start:]
    size = zstandard.frame_content_size(frame)
    _require(size >= 0, "it does not state its size")
    if size > max_bytes:
        raise TooLarge(
            "too_large",
            f"The tally expands to over {max_bytes:,} bytes: use fewer groups or classes.",
        )
    return zstandard.ZstdDecompressor().decompress(frame, allow_extra_data=False)


def _pack(numbers: Codes) -> _Integers:
    width = np.min_scalar_type(int(numbers.max(initial=0))).itemsize
    return _Integers(width, numbers.astype(f"<u{width}").tobytes())


def _pack_column(column: Coded) -> _Column:
    return _Column(list(column.values), _pack(column.codes))


def _length(packed: _Integers) -> int:
    _require(
        packed.width in (1, 2, 4, 8) and len(packed.data) % packed.width == 0,
        "an array is cut short",
    )
    return len(packed.data) // packed.width


def _unpack(packed: _Integers, length: int, below: int) -> Codes:
    _require(_length(packed) == length, "its arrays differ in length")
    numbers: Codes = np.frombuffer(packed.data, dtype=f"<u{packed.width}")
    _require(not length or int(numbers.max()) < below, "a count or an index is out of range")
    return numbers.astype(np.int64) if packed.width == 8 else numbers


def _unpack_column(column: _Column, length: int, steps: int | None) -> Coded:
    values = set(column.values)
    _require(len(values) == len(column.values) <= length, "it lists values that it does not use")
    if steps is not None:
        _require(values <= {None, *map(str, range(steps))}, "a bin or a score is out of range")
    unpacked = Coded(column.values, _unpack(column.codes, length, len(values)))
    _require(len(unpacked.present()) == len(values), "it lists values that it does not use")
    return unpacked


def _unpack_section(section: _Section, name: str, shape: Shape, groups: int) -> Cells:
    length = _length(section.count)
    count: Counts = _unpack(section.count, length, MAX_ROWS + 1).astype(np.int64)
    # The first sum cannot overflow, and the second cannot round.
    fits = count.sum(dtype=np.float64) <= 2 * MAX_ROWS and count.sum() <= MAX_ROWS
    _require(bool(fits and count.all()), "a count is out of range")
    steps = shape.steps
    keys = {
        role: _unpack_column(section.keys[role], length, steps.get(role))
        for role in shape.sections[name]
    }
    _require(shape.has_moments(name) == (section.moments is not None), "its losses are misplaced")
    moments = None
    if section.moments is not None:
        moments = _unpack_moments(section.moments, len(shape.targets), length)
    return Cells(_unpack(section.group, length, groups), keys, count, moments)


def _unpack_moments(data: bytes, targets: int, length: int) -> Floats:
    _require(len(data) == 8 * targets * MOMENTS * length, "its arrays differ in length")
    moments = np.frombuffer(data, dtype="<f8").reshape(targets, MOMENTS, length)
    squares = moments[:, SQUARES]
    _require(
        bool(
            (np.abs(np.delete(moments, SQUARES, axis=1)) <= _LARGEST_MOMENT).all()
            and ((squares >= 0) & (squares <= _LARGEST_MOMENT**2 * MAX_ROWS)).all()
            and (moments[:, LOWEST] <= moments[:, HIGHEST]).all()
        ),
        "a loss is out of range",
    )
    return moments


def _require(holds: bool, cause: str) -> None:
    if not holds:
        raise _damaged(cause)


def _damaged(cause: str) -> Invalid:
    return data_error(
        "corrupt_file",
        f"The tally file is damaged: {cause}. Download it again, or run `bop-audit tally` again.",
    )
