"""Look through a workbook's XML before the parser does, and mend what the parser cannot take."""

import hashlib
import html
import io
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

from bop_audit.errors import TooLarge, too_large
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.tables.formats.header import unknown_format

_EXPANSION = 10  # a sheet's XML is about this many times larger than its compressed form
_MOST_CELLS = 2**24
_COLUMN_LETTERS = re.compile(rb"""\sr\s*=\s*["']([A-Za-z]+)""")
_ROW_NUMBER = re.compile(rb"""\sr\s*=\s*["'][A-Za-z]*([0-9]{1,20})""")
_STRING_COUNT = re.compile(rb"""uniqueCount\s*=\s*["']([0-9]{1,20})""")
_MERGED_ROWS = re.compile(rb"""mergeCell\s+ref=["'][A-Z]+([0-9]+):[A-Z]+([0-9]+)""")
_COMPUTE_ON_LOAD = re.compile(rb"""fullCalcOnLoad=["'](?:1|true)""")
# The parser fails on any error value that is newer than these, such as `#SPILL!`.
_NEW_ERROR = re.compile(
    rb"v>#(?!DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)[A-Z_]{1,20}[!?]?(?=</(?:\w+:)?v>)"
)
_SHARED_STRINGS = "xl/sharedStrings.xml"
_LONG_NAME = 1000  # text up to this length may name a column, whatever the limit on values


@dataclass(frozen=True)
class Archive:
    content: bytes
    rows_merged: bool  # whether any cells are merged across rows
    uncomputed: bool  # whether formulas lack their values


def inspect_archive(path: Path, limits: InputLimits) -> Archive:
    """Refuse a workbook that would fill the memory, before the parser opens it.

    The parser lays a sheet out in full, so one far cell costs as much as a full sheet.
    """
    rows_merged = has_formulas = never_computed = False
    longest = max(limits.max_value_length, _LONG_NAME)
    long_text = re.compile(rb">([^<]{%d,})" % (longest + 1))
    to_mend = set()
    most_bytes = min(limits.max_upload_bytes, _EXPANSION * limits.max_document_bytes)
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise unknown_format("The file is a zip archive but no xlsx workbook; unpack it")
        if sum(member.file_size for member in archive.infolist()) > most_bytes:
            raise too_large("Once expanded, the workbook", most_bytes)
        for member in archive.infolist():
            width = height = 1
            with archive.open(member) as file:
                tail = b""
                while chunk := file.read(2**20):
                    # Chunks overlap, so that a tag which lies across two of them is still found.
                    chunk, tail = tail + chunk, chunk[-100:]
                    width = max([width, *map(_column_number, set(_COLUMN_LETTERS.findall(chunk)))])
                    height = max([height, *map(int, set(_ROW_NUMBER.findall(chunk)))])
                    string_count = max(map(int, _STRING_COUNT.findall(chunk)), default=0)
                    rows_merged |= any(top != end for top, end in _MERGED_ROWS.findall(chunk))
                    has_formulas |= b"</f>" in chunk
                    # Libraries that write formulas leave them empty or 0, and set this flag.
                    never_computed |= _COMPUTE_ON_LOAD.search(chunk) is not None
                    if (long_text if member.filename == _SHARED_STRINGS else _NEW_ERROR).search(
                        chunk
                    ):
                        to_mend.add(member.filename)
                    if max(width * height, string_count) > _MOST_CELLS:
                        raise TooLarge(
                            "too_large",
                            f"A sheet spans over {_MOST_CELLS:,} cells. Delete stray cells far "
                            "from the table, or save it as CSV or Parquet.",
                        )
        content = _mended(archive, to_mend, long_text, longest) if to_mend else path.read_bytes()
    return Archive(content, rows_merged, has_formulas and never_computed)


def _mended(
    archive: zipfile.ZipFile, names: set[str], long_text: re.Pattern[bytes], longest: int
) -> bytes:
    """A copy of the workbook with `#VALUE!` for the newer errors, and its long texts shortened."""
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as copy:
        for name in dict.fromkeys(archive.namelist()):
            xml = archive.read(name)
            if name == _SHARED_STRINGS:
                xml = long_text.sub(lambda found: b">" + _shortened(found[1], longest), xml)
            elif name in names:
                xml = _NEW_ERROR.sub(b"v>#VALUE!", xml)
            copy.writestr(name, xml)
    return content.getvalue()


def _shortened(xml: bytes, longest: int) -> bytes:
    """A stand-in for a text that is over the limit, since the parser copies it for every cell.

    The stand-in is over the limit too, and differs for each text, so no audit changes.
    """
    text = html.unescape(xml.decode()).strip()
    if len(text) - 6 * text.count("_x") <= longest:  # `_x000D_` stands for one character
        return xml
    return f"A long text {hashlib.sha256(xml).hexdigest()}".ljust(longest + 1, ".").encode()


def _column_number(letters: bytes) -> int:
    number = 0
    for letter in letters[:10].upper():
        number = 26 * number + letter - ord("A") + 1
    return number
