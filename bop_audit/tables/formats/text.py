"""A text file in any of the usual encodings, as blocks of whole lines."""

import codecs
import io
import re
from collections.abc import Iterator
from pathlib import Path

import chardet

from bop_audit.errors import Invalid, data_error

BLOCK_BYTES = 2**23
LONGEST_LINE = 2**24
_ENCODINGS = ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
# Accented letters and typographic marks in UTF-8, which real Windows-1252 text never spells.
_SIGNS_OF_UTF8 = re.compile(rb"[\xc2\xc3][\x80-\xbf]|\xe2\x80[\x80-\xbf]|\xef\xbb\xbf")


def codec_of(sample: bytes) -> str:
    """Bytes that are text in no known encoding pass as UTF-8, and are refused when read."""
    found = chardet.detect(sample, include_encodings=_ENCODINGS, no_match_encoding="cp1252")
    return codecs.lookup(found["encoding"] or "utf-8").name


class Text:
    def __init__(self, path: Path) -> None:
        self.path = path
        with path.open("rb") as file:
            # Plain ASCII is the same in UTF-8 and Windows-1252, so the sample is what follows it.
            blocks = iter(lambda: file.read(2**14), b"")
            telling = (block for block in blocks if not block.isascii() or b"\0" in block)
            self._codec = codec_of(next(telling, b"") + next(blocks, b""))
        self._checked(self.head(3))  # a byte order mark that the rest belies
        self.encoding = "windows-1252" if self._codec == "cp1252" else self._codec[:6].rstrip("-")

    def head(self, size: int) -> str:
        """The first characters, even of a file that turns out to be no text."""
        with self.path.open(encoding=self._codec, errors="replace", newline="") as file:
            return file.read(size)

    def whole(self) -> str:
        try:
            return self._checked(self.path.read_text(self._codec))
        except UnicodeError:
            raise _bad_encoding() from None

    def blocks(self, skip: int = 0) -> Iterator[tuple[str, float]]:
        """Each block after the first `skip` characters, with the share of the file read so far."""
        size = self.path.stat().st_size
        try:
            with (
                self.path.open("rb") as raw,
                io.TextIOWrapper(raw, self._codec, newline="") as file,
            ):
                file.read(skip)
                while block := file.read(min(BLOCK_BYTES, size)):
                    if len(rest := file.readline(LONGEST_LINE)) == LONGEST_LINE:
                        detail = f"A line is over {LONGEST_LINE:,} characters long: shorten it."
                        raise data_error("line_too_long", detail)
                    # Joining files with DOS's `copy` leaves a mark at the end.
                    block = self._checked(block + rest).removesuffix("\x1a")
                    yield block, raw.tell() / size
        except UnicodeError:
            raise _bad_encoding() from None

    def _checked(self, text: str) -> str:
        if self._codec == "cp1252" and _SIGNS_OF_UTF8.search(text.encode("cp1252", "replace")):
            raise _bad_encoding()
        return text


def _bad_encoding() -> Invalid:
    return data_error(
        "invalid_encoding",
        "The text is not all in one of UTF-8, UTF-16 and Windows-1252, so one value could be read "
        "as two. It may be cut short, or joined from different files. Save it again as UTF-8.",
    )
