"""A text file as blocks of whole lines in UTF-8."""

import re
from collections.abc import Iterator
from pathlib import Path

from bop_audit.errors import Invalid, data_error
from bop_audit.tables.faults import corrupt

BLOCK_BYTES = 2**23
LONGEST_LINE = 2**24
# Accented letters and typographic marks in UTF-8, which real Windows-1252 text never spells.
_UTF8_SIGNS = re.compile(rb"[\xc2\xc3][\x80-\xbf]|\xe2\x80[\x80-\xbf]|\xef\xbb\xbf")


class Text:
    """Unless a mark says so, the encoding is known only once a byte outside ASCII turns up."""

    def __init__(self, path: Path, start: int = 0, encoding: str | None = None) -> None:
        self.path = path
        self.start = start
        self.size = path.stat().st_size
        self._found = encoding

    @property
    def encoding(self) -> str:
        return self._found or "utf-8"

    def head(self, size: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self.start)
            return file.read(min(size, self.size))

    def blocks(self, skip: int = 0, size: int | None = None) -> Iterator[tuple[bytes, float]]:
        """Each block, with the share of the file read so far."""
        position = self.start + skip
        with self.path.open("rb") as file:
            while position < self.size:
                for length in (size or BLOCK_BYTES, LONGEST_LINE):
                    file.seek(position)
                    block = file.read(min(length, self.size - position))
                    if position + length >= self.size:
                        break
                    if end := block.rfind(b"\n") + 1 or block.rfind(b"\r") + 1:
                        block = block[:end]
                        break
                else:
                    raise data_error(
                        "line_too_long",
                        f"A line is over {LONGEST_LINE:,} bytes long: give each row a line.",
                    )
                if not block:  # the file shrank
                    raise corrupt("file")
                position += len(block)
                if position == self.size:
                    block = block.removesuffix(b"\x1a")  # left by joining files with DOS's `copy`
                yield self.to_utf8(block), position / self.size

    def to_utf8(self, data: bytes) -> bytes:
        if data.isascii():
            return data
        try:
            data.decode()
        except UnicodeDecodeError:
            if self._found not in (None, "windows-1252") or _UTF8_SIGNS.search(data):
                raise bad_encoding() from None
            self._found = "windows-1252"
        else:
            if self._found != "windows-1252":
                self._found = self._found or "utf-8"
                return data
            if _UTF8_SIGNS.search(data):
                raise bad_encoding()
        try:
            return data.decode("windows-1252").encode()
        except UnicodeDecodeError:
            raise bad_encoding() from None


def bad_encoding() -> Invalid:
    return data_error(
        "invalid_encoding",
        "The text is not all in one of UTF-8, UTF-16 and Windows-1252, so one value could be read "
        "as two. It may be cut short, or joined from different files. Save it again as UTF-8.",
    )
