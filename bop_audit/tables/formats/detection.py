"""Tell a file's format from its content, and open it."""

import gzip
import re
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

import msgspec

from bop_audit.errors import too_large
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.tables.faults import corrupt
from bop_audit.tables.formats import arrow_stream, columnar, json_tables
from bop_audit.tables.formats.delimited import open_delimited
from bop_audit.tables.formats.encoding import NARROW, WIDE, bad_encoding, encoding_of
from bop_audit.tables.formats.header import unknown_format
from bop_audit.tables.formats.json_text import MALFORMED, check_depth
from bop_audit.tables.formats.text import Text
from bop_audit.tables.table import Table
from bop_audit.tally.shape import Shape

_CHUNK = 2**20
_SAMPLE_BYTES = 2**14
_GZIP = b"\x1f\x8b"
_FOREIGN = {
    b"\xd0\xcf\x11\xe0": "an old or password-protected Excel workbook",
    b"%PDF-": "a PDF",
    b"\x89PNG": "an image",
    b"\xff\xd8\xff": "an image",
    b"BZh91AY": "compressed with bzip2",
    b"\xfd7zXZ": "compressed with xz",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard",
    _GZIP: "gzipped twice",
    b"SQLite format 3": "a database",
    b"Obj\x01": "Avro",
}
_JSON = re.compile(rb'\s*(?:\{\s*["}]|\[\s*[\[\]{]|\[[^\]]*\]\s*$)')
# A line that is one whole object, and after it another; or an object of plain values alone.
_JSON_LINES = re.compile(rb"\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*\{|\s*\{[^\[{\r\n]+\}\s*$")


def head_of(path: Path, size: int = 512) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def unpack(path: Path, limits: InputLimits, scratch: ExitStack) -> tuple[Path, str | None]:
    """The file without its compression, and what that was."""
    if path.stat().st_size > limits.max_upload_bytes:
        raise too_large("The file", limits.max_upload_bytes)
    if not head_of(path).startswith(_GZIP):
        return path, None

    def chunks() -> Iterator[bytes]:
        with gzip.open(path) as file:
            while chunk := file.read(_CHUNK):
                if file.tell() > limits.max_upload_bytes:
                    raise too_large("Once decompressed, the file", limits.max_upload_bytes)
                yield chunk

    try:
        return _spill(chunks(), limits, scratch), "gzip"
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise corrupt("gzip file") from None


def open_table(path: Path, shape: Shape, limits: InputLimits, scratch: ExitStack) -> Table:
    head = head_of(path)
    if head.startswith(b"PAR1") and not head[4:5].isalnum() and head[4:5] not in b",;\t|_ ":
        return columnar.open_parquet(path, shape, limits)
    if head.startswith(b"ARROW1\0\0"):
        return columnar.open_arrow_file(path, shape)
    if head.startswith(arrow_stream.MARKER):
        _require_document(path, "An Arrow stream", limits)
        return columnar.open_arrow_stream(path, shape)
    if head.startswith(b"PK\x03\x04"):
        from bop_audit.tables.formats.workbook import (
            open_workbook,  # few need it, and start-up should be quick
        )

        _require_document(path, "The workbook", limits)
        return open_workbook(path, shape, limits)
    for mark, kind in _FOREIGN.items():
        if head.startswith(mark):
            raise unknown_format(f"The file is {kind}")
    return _open_text(_as_text(path, limits, scratch), shape, limits)


def looks_like_json(head: bytes) -> bool:
    return _JSON.match(head) is not None


def _open_text(text: Text, shape: Shape, limits: InputLimits) -> Table:
    head = text.head(_CHUNK)
    if not looks_like_json(head):
        return open_delimited(text, shape)
    if _JSON_LINES.match(head):
        return json_tables.open_lines(text, shape, limits)
    _require_document(text.path, "The JSON document", limits)
    document = text.to_utf8(text.head(text.size))
    check_depth(document, limits)
    try:
        whole = msgspec.json.decode(document, type=msgspec.Raw)
    except MALFORMED as error:
        if "trailing characters" in str(error) and head.lstrip().startswith(b"{"):
            return json_tables.open_lines(text, shape, limits)
        raise
    table = json_tables.open_document(whole, shape)
    table.text = text
    return table


def _as_text(path: Path, limits: InputLimits, scratch: ExitStack) -> Text:
    head = head_of(path, _SAMPLE_BYTES)
    if b"\0" not in head:  # in UTF-16 and UTF-32, every separator and line end has a zero byte
        return Text(path)
    # The sample must not end inside a character, whatever the encoding.
    end = max(at for at in range(0, len(head) + 1, 4) if head[max(at - 2, 0) : at].isascii())
    encoding = encoding_of(head[:end], NARROW + WIDE)
    if encoding in NARROW:
        return Text(path)
    try:
        with path.open(encoding=encoding, newline="") as file:
            chunks = (chunk.encode() for chunk in iter(lambda: file.read(_CHUNK), ""))
            return Text(_spill(chunks, limits, scratch), converted_from=encoding)
    except UnicodeError:
        raise bad_encoding() from None


def _require_document(path: Path, what: str, limits: InputLimits) -> None:
    if path.stat().st_size > limits.max_document_bytes:
        raise too_large(what, limits.max_document_bytes)


def _spill(chunks: Iterable[bytes], limits: InputLimits, scratch: ExitStack) -> Path:
    folder = scratch.enter_context(tempfile.TemporaryDirectory(prefix="bop-", dir=limits.temp_dir))
    path = Path(folder, "table")
    with path.open("wb") as file:
        file.writelines(chunks)
    return path
