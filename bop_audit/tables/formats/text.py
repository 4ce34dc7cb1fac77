"""A text file as blocks of whole lines in UTF-8."""

import os
from codecs import BOM_UTF8
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from bop_audit.errors import data_error
from bop_audit.tables.faults import corrupt
from bop_audit.tables.formats.encoding import NARROW, encoding_of, public_name, to_utf8

BLOCK_BYTES = 2**23
LONGEST_LINE = 2**24
_USUAL_LINE = 2**14


class Text:
    """A file in UTF-8 or Windows-1252. Only a byte outside ASCII shows which."""

    def __init__(self, path: Path, converted_from: str | None = None) -> None:
        self.path = path
        self.size = path.stat().st_size
        self._converted_from = converted_from
        with path.open("rb") as file:
            self.start = len(BOM_UTF8) if file.read(len(BOM_UTF8)) == BOM_UTF8 else 0
        self._encoding = "utf_8" if self.start or converted_from else None

    @property
    def encoding(self) -> str:
        return public_name(self._converted_from or self._encoding or "utf_8")

    def head(self, size: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self.start)
            return file.read(min(size, self.size))

    def tail(self, size: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(max(self.start, self.size - size))
            return file.read(size)

    def blocks(self, skip: int = 0, size: int | None = None) -> Iterator[tuple[bytes, float]]:
        """Each block, with the share of the file read so far."""
        position = self.start + skip
        with self.path.open("rb") as file:
            while position < self.size:
                for length in (size or BLOCK_BYTES, LONGEST_LINE):
                    self._wait_for(position + length)
                    if position + length >= self.size:
                        end = self.size
                        break
                    if end := _after_last_line(file, position, position + length):
                        break
                else:
                    raise data_error(
                        "line_too_long",
                        f"A line is over {LONGEST_LINE:,} bytes long: give each row a line.",
                    )
                block = os.pread(file.fileno(), end - position, position)
                if len(block) < end - position:  # the file shrank
                    raise corrupt("file")
                position += len(block)
                if position == self.size:
                    block = block.removesuffix(b"\x1a")  # left by joining files with DOS's `copy`
                yield self.to_utf8(block), position / self.size

    def _wait_for(self, size: int) -> None:
        """Return once `self.size` is above this, or is final."""

    def to_utf8(self, data: bytes) -> bytes:
        if data.isascii():
            return data
        self._encoding = self._encoding or encoding_of(data, NARROW)
        return to_utf8(data, self._encoding)


def _after_last_line(file: BinaryIO, start: int, end: int) -> int:
    """Where the last whole line between two places ends, or 0. Knowing that saves a copy."""
    for first, mark in ((max(end - _USUAL_LINE, start), b"\n"), (start, b"\n"), (start, b"\r")):
        if (at := os.pread(file.fileno(), end - first, first).rfind(mark)) >= 0:
            return first + at + 1
    return 0
