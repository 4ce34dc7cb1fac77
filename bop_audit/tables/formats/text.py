"""A text file in any of the usual encodings, as blocks of whole lines."""

import io
import math
import re
from collections.abc import Iterator
from pathlib import Path

from charset_normalizer import CharsetMatch, from_bytes

from bop_audit.errors import Invalid, data_error

BLOCK_BYTES = 2**23
LONGEST_LINE = 2**24
_SAMPLE_BYTES = 2**14
_NARROW = ["utf_8", "cp1252"]
_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
# Accented letters and typographic marks in UTF-8, which real Windows-1252 text never spells.
_SIGNS_OF_UTF8 = re.compile(rb"[\xc2\xc3][\x80-\xbf]|\xe2\x80[\x80-\xbf]|\xef\xbb\xbf")


class Text:
    def __init__(self, path: Path) -> None:
        self.path = path
        sample = _sample(path)
        candidates = _NARROW + _WIDE * (b"\0" in sample)
        matches = from_bytes(
            sample, cp_isolation=candidates, threshold=math.inf, preemptive_behaviour=False
        )
        # Bytes that are text in no candidate pass as UTF-8, and are refused when they are read.
        found = max(matches, key=_likeness_to_a_table).encoding if matches else "utf_8"
        self.encoding = "windows-1252" if found == "cp1252" else found[:6].replace("_", "-")
        self._codec = "utf_8_sig" if found == "utf_8" else found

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
        if self._codec == "cp1252" and _SIGNS_OF_UTF8.search(text.encode(self._codec)):
            raise _bad_encoding()
        return text


def _sample(path: Path) -> bytes:
    """The first bytes that tell the encodings apart, up to the end of a character."""
    with path.open("rb") as file:
        sample = file.read(_SAMPLE_BYTES)
        # In UTF-16 and UTF-32, every separator and line end has a zero byte.
        while sample.isascii() and b"\0" not in sample and (more := file.read(_SAMPLE_BYTES)):
            sample = more
        while not sample[-2:].isascii() and file.tell() % 2**20 and (more := file.read(4)):
            sample += more
        return sample


def _likeness_to_a_table(match: CharsetMatch) -> tuple[bool, float, int]:
    # The library's own ranking is made for prose. On tables, it reads `€` in UTF-8 as `â‚¬`.
    text = str(match)
    return match.bom, sum(map(text.count, "\r\n,;\t|")) / max(len(text), 1), -len(text)


def _bad_encoding() -> Invalid:
    return data_error(
        "invalid_encoding",
        "The text is not all in one of UTF-8, UTF-16 and Windows-1252, so one value could be read "
        "as two. It may be cut short, or joined from different files. Save it again as UTF-8.",
    )
