"""What Polars does not tell of a Parquet file: its columns' sizes, and whether its pages are whole.

The structures follow `parquet.thrift` in the format's specification. Each declares, by number, only
the fields that are used here, and Thrift skips the others.
"""

import os
import zlib
from collections.abc import Collection
from pathlib import Path
from typing import IO, Any

from thrift.protocol.TBase import TBase
from thrift.protocol.TCompactProtocol import TCompactProtocolAccelerated
from thrift.Thrift import TException, TType
from thrift.transport.TTransport import TMemoryBuffer

from bop_audit.errors import data_error
from bop_audit.tables.faults import corrupt, quote

# A page's header is short, unless its statistics hold long values.
_HEADER_BYTES = (2**10, 2**16, 2**24)
_UNREADABLE = (TException, EOFError, OverflowError, TypeError, ValueError)


def _structure(fields: dict[int, tuple[str, int, Any]]) -> list[Any]:
    """A structure as Thrift describes one. Each field has a name, a type and that type's parts."""
    spec: list[Any] = [None] * (max(fields) + 1)
    for number, (name, kind, parts) in fields.items():
        spec[number] = (number, kind, name, parts, None)
    absent = dict.fromkeys(name for name, _, _ in fields.values())
    return [type("Structure", (TBase,), {"thrift_spec": tuple(spec), **absent}), tuple(spec)]


_COLUMN_METADATA = _structure(
    {
        3: ("path", TType.LIST, (TType.STRING, "UTF8", False)),
        5: ("values", TType.I64, None),
        6: ("expanded_bytes", TType.I64, None),
        7: ("stored_bytes", TType.I64, None),
        9: ("data_start", TType.I64, None),
        11: ("dictionary_start", TType.I64, None),
    }
)
_COLUMN_CHUNK = _structure({3: ("metadata", TType.STRUCT, _COLUMN_METADATA)})
_ROW_GROUP = _structure({1: ("columns", TType.LIST, (TType.STRUCT, _COLUMN_CHUNK, False))})
_FOOTER = _structure({4: ("row_groups", TType.LIST, (TType.STRUCT, _ROW_GROUP, False))})
_PAGE_HEADER = _structure({3: ("stored_bytes", TType.I32, None), 4: ("crc", TType.I32, None)})


def inspect_columns(path: Path, names: Collection[str]) -> list[tuple[int, int]]:
    """Check these columns' pages against their checksums, if the writer stored any.

    Returns, for each of the columns' chunks, its number of values and its bytes once decompressed.
    """
    try:
        with path.open("rb") as file:
            chunks = _chunks(file, names)
            unchecked = set()
            for chunk in chunks:
                # A writer gives checksums to all pages or to none.
                if chunk.path[0] not in unchecked and not _check_pages(file, chunk):
                    unchecked.add(chunk.path[0])
        return [(int(chunk.values), int(chunk.expanded_bytes)) for chunk in chunks]
    except _UNREADABLE:
        raise corrupt("file") from None


def unexplained_bytes(path: Path) -> int:
    """How many bytes lie between the last column's end and the footer. They are mostly indexes."""
    try:
        with path.open("rb") as file:
            chunks, footer_start = _all_chunks(file)
        return footer_start - max((_start(each) + each.stored_bytes for each in chunks), default=0)
    except _UNREADABLE:
        raise corrupt("file") from None


def _all_chunks(file: IO[bytes]) -> tuple[list[Any], int]:
    """Every column's chunks, and where the footer starts."""
    end = file.seek(-8, os.SEEK_END)
    length = int.from_bytes(file.read(4), "little")
    if length > end:
        raise EOFError
    file.seek(end - length)
    footer, _ = _decode(_FOOTER, file.read(length))
    chunks = (column.metadata for group in footer.row_groups for column in group.columns)
    return [chunk for chunk in chunks if chunk and chunk.path], end - length


def _chunks(file: IO[bytes], names: Collection[str]) -> list[Any]:
    chunks, end = _all_chunks(file)
    used = [chunk for chunk in chunks if chunk.path[0] in names]
    if not all(0 <= _start(chunk) <= _start(chunk) + chunk.stored_bytes <= end for chunk in used):
        raise EOFError
    return [chunk for chunk in used if chunk.values]


def _start(chunk: Any) -> int:
    return int(chunk.dictionary_start or chunk.data_start)


def _check_pages(file: IO[bytes], chunk: Any) -> bool:
    """Whether the chunk has checksums. Refuses a page that does not match its own."""
    position = _start(chunk)
    while position < _start(chunk) + chunk.stored_bytes:
        header = _page_header(file, position)
        if not 0 <= header.stored_bytes <= chunk.stored_bytes:
            raise EOFError
        if header.crc is None and position == _start(chunk):
            return False
        page = file.read(header.stored_bytes)
        if header.crc is not None and zlib.crc32(page) != header.crc % 2**32:
            raise data_error(
                "corrupt_file",
                f"The Parquet file is corrupt: a page of the column {quote(chunk.path[0])} does "
                "not match its checksum. Copy or export the file again.",
                chunk.path[0],
            )
        position = file.tell()
    return True


def _page_header(file: IO[bytes], position: int) -> Any:
    """The header at this position. The file is left at the page's first byte after it."""
    for size in _HEADER_BYTES:
        file.seek(position)
        try:
            header, length = _decode(_PAGE_HEADER, file.read(size))
        except _UNREADABLE:
            continue
        file.seek(position + length)
        return header
    raise EOFError


def _decode(structure: list[Any], data: bytes) -> tuple[Any, int]:
    """The structure at the start of `data`, and how many bytes it takes."""
    buffer, value = TMemoryBuffer(data), structure[0]()
    value.read(TCompactProtocolAccelerated(buffer, len(data), len(data)))
    return value, buffer.cstringio_buf.tell()
