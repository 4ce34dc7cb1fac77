"""From a text file's bytes to UTF-8."""

import math
import re
from collections.abc import Sequence

from charset_normalizer import CharsetMatch, from_bytes

from bop_audit.errors import Invalid, data_error

# These spell ASCII as ASCII, so only a file's other characters tell them apart.
NARROW = ("utf_8", "cp1252")
WIDE = ("utf_16", "utf_16_le", "utf_16_be", "utf_32")
# Accented letters and typographic marks in UTF-8, which real Windows-1252 text never spells.
_SIGNS_OF_UTF8 = re.compile(rb"[\xc2\xc3][\x80-\xbf]|\xe2\x80[\x80-\xbf]|\xef\xbb\xbf")


def encoding_of(sample: bytes, candidates: Sequence[str]) -> str:
    """Bytes that are text in none of the candidates pass as UTF-8, and are refused when read."""
    matches = from_bytes(
        sample, cp_isolation=list(candidates), threshold=math.inf, preemptive_behaviour=False
    )
    return max(matches, key=_likeness_to_a_table).encoding if matches else "utf_8"


def _likeness_to_a_table(match: CharsetMatch) -> tuple[bool, float, int]:
    # The library's own ranking is made for prose. On tables, it reads `€` in UTF-8 as `â‚¬`.
    text = str(match)
    return match.bom, sum(map(text.count, "\r\n,;\t|")) / max(len(text), 1), -len(text)


def to_utf8(data: bytes, encoding: str) -> bytes:
    """Refuses text in two encodings, in which one group could be read as two spellings."""
    if encoding != "utf_8" and _SIGNS_OF_UTF8.search(data):
        raise bad_encoding()
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        raise bad_encoding() from None
    return data if encoding == "utf_8" else text.encode()


def public_name(encoding: str) -> str:
    return "windows-1252" if encoding == "cp1252" else encoding[:6].replace("_", "-")


def bad_encoding() -> Invalid:
    return data_error(
        "invalid_encoding",
        "The text is not all in one of UTF-8, UTF-16 and Windows-1252, so one value could be read "
        "as two. It may be cut short, or joined from different files. Save it again as UTF-8.",
    )
