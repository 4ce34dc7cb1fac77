"""Tell a file's format from its content, and open it."""

import gzip
import re
import tempfile
import zlib
from contextlib import ExitStack
from pathlib import Path

from bop_audit.errors import too_large
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.tables.faults import corrupt
from bop_audit.tables.formats import columnar, json_tables
from bop_audit.tables.formats.delimited import open_delimited
from bop_audit.tables.formats.header import unknown_format
from bop_audit.tables.formats.text import Text
from bop_audit.tables.formats.workbook import open_workbook
from bop_audit.tables.table import Table
from bop_audit.tally.shape import Shape

_CHUNK = 2**20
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
_JSON = re.compile(r'\s*(?:\{\s*["}]|\[\s*[\[\]{]|\[[^\]]*\]\s*$)')
# A line that is one whole object, and after it another; or an object of plain values alone.
_JSON_LINES = re.compile(r"\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*\{|\s*\{[^\[{\r\n]+\}\s*$")


def head_of(path: Path, size: int = 512) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def unpack(path: Path, limits: InputLimits, scratch: ExitStack) -> tuple[Path, str | None]:
    """The file without its compression, and what that was."""
    if path.stat().st_size > limits.max_upload_bytes:
        raise too_large("The file", limits.max_upload_bytes)
    if not head_of(path).startswith(_GZIP):
        return path, None
    folder = scratch.enter_context(tempfile.TemporaryDirectory(prefix="bop-", dir=limits.temp_dir))
    try:
        with gzip.open(path) as packed, Path(folder, "table").open("wb") as file:
            while chunk := packed.read(_CHUNK):
                if packed.tell() > limits.max_upload_bytes:
                    raise too_large("Once decompressed, the file", limits.max_upload_bytes)
                file.write(chunk)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise corrupt("gzip file") from None
    return Path(file.name), "gzip"


def open_file(path: Path, shape: Shape, limits: InputLimits) -> Table:
    head = head_of(path)
    if head.startswith(b"PAR1") and not head[4:5].isalnum() and head[4:5] not in b",;\t|_ ":
        return columnar.open_parquet(path, shape)
    if head.startswith(b"ARROW1\0\0"):
        return columnar.open_arrow_file(path, shape)
    if head.startswith(columnar.STREAM_START):
        return columnar.open_arrow_stream(path, shape)
    if head.startswith(b"PK\x03\x04"):
        return open_workbook(path, shape, limits)
    for mark, kind in _FOREIGN.items():
        if head.startswith(mark):
            raise unknown_format(f"The file is {kind}")
    text = Text(path)
    if not looks_like_json(start := text.head(_CHUNK)):
        return open_delimited(text, shape)
    if _JSON_LINES.match(start):
        return json_tables.open_lines(text, shape, limits)
    return json_tables.open_file(text, shape, limits)


def looks_like_json(head: str) -> bool:
    return _JSON.match(head) is not None
