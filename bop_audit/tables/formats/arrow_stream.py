"""Cut an Arrow stream into short streams, since Polars reads one only whole.

A stream is a series of messages. Each has a marker, the length of its metadata, that metadata as a
FlatBuffers table, and a body. The fields are numbered as in the format's `Message.fbs`.
"""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from bop_audit.tables.faults import corrupt, joined_files

MARKER = b"\xff\xff\xff\xff"
_END = MARKER + bytes(4)
_DICTIONARY, _RECORDS = 2, 3
_PIECE_ROWS = 2**16
_PIECE_BYTES = 2**23


@dataclass(frozen=True)
class _Message:
    content: bytes
    rows: int = 0
    dictionary: int | None = None  # the id of the dictionary that it holds
    extends: bool = False  # whether it adds to that dictionary, and does not replace it


def empty_stream(path: Path) -> bytes:
    """A stream with the schema of this stream or Arrow file, and no rows."""
    with path.open("rb") as file:
        # An Arrow file starts as a stream does, after its mark and some padding.
        file.seek(max(file.read(128).find(MARKER), 0))
        schema = next(_messages(file, path.stat().st_size), None)
    if schema is None:
        raise corrupt("Arrow stream")
    return schema.content + _END


def pieces(path: Path) -> Iterator[bytes]:
    """Streams that have the file's rows between them. Each repeats the schema and dictionaries."""
    dictionaries: dict[int, bytes] = {}
    with path.open("rb") as file:
        messages = _messages(file, path.stat().st_size)
        schema = next(messages).content
        piece, rows, size = [schema], 0, 0
        for message in messages:
            piece.append(message.content)
            if message.dictionary is not None:
                before = dictionaries.get(message.dictionary, b"") if message.extends else b""
                dictionaries[message.dictionary] = before + message.content
            rows, size = rows + message.rows, size + len(message.content)
            if message.rows and (rows >= _PIECE_ROWS or size >= _PIECE_BYTES):
                yield b"".join([*piece, _END])
                piece, rows, size = [schema, *dictionaries.values()], 0, 0
        if size:
            yield b"".join([*piece, _END])


def _messages(file: IO[bytes], size: int) -> Iterator[_Message]:
    def take(length: int) -> bytes:
        # A stream that was cut off between two batches must not be read as a shorter table.
        if not 0 <= length <= size - file.tell():
            raise corrupt("Arrow stream")
        return file.read(length)

    while (prefix := take(len(_END))) != _END:
        if not prefix.startswith(MARKER):
            raise corrupt("Arrow stream")
        metadata = take(int.from_bytes(prefix[4:], "little"))
        try:
            root = _follow(metadata, 0)
            kind, header = (
                _number(metadata, root, 1, "B"),
                _follow(metadata, _field(metadata, root, 2)),
            )
            content = prefix + metadata + take(_number(metadata, root, 3, "q"))
            if kind == _DICTIONARY:
                extends = bool(_number(metadata, header, 2, "B"))
                yield _Message(content, 0, _number(metadata, header, 0, "q"), extends)
            else:
                yield _Message(
                    content, _number(metadata, header, 0, "q") if kind == _RECORDS else 0
                )
        except struct.error:
            raise corrupt("Arrow stream") from None
    if rest := file.read(len(MARKER)):
        raise joined_files() if rest == MARKER else corrupt("Arrow stream")


def _follow(metadata: bytes, position: int) -> int:
    return position + int(struct.unpack_from("<I", metadata, position)[0])


def _field(metadata: bytes, table: int, number: int) -> int:
    """Where a table's field is stored; 0 if it is left out, as one whose value is 0 may be."""
    layout = table - struct.unpack_from("<i", metadata, table)[0]
    entry = 4 + 2 * number
    if entry >= struct.unpack_from("<H", metadata, layout)[0]:
        return 0
    offset = int(struct.unpack_from("<H", metadata, layout + entry)[0])
    return offset and table + offset


def _number(metadata: bytes, table: int, number: int, kind: str) -> int:
    position = _field(metadata, table, number)
    return position and int(struct.unpack_from(f"<{kind}", metadata, position)[0])
