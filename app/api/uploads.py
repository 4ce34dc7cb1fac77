"""Stream an upload to files in a scratch folder."""

from collections.abc import Callable
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

from anyio import to_thread
from fastapi import Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from app.api.bodies import chunks_of
from app.config.settings import Settings
from app.services.audits.submission import Upload
from bop_audit.errors import Invalid, TooLarge, UnknownFormat, Unparsable, too_large
from bop_audit.schemas.input_limits import MIB

_WORKBOOK_START = b"PK\x03\x04"
_FRAMING_BYTES = 64 * 1024  # for a form's boundaries and the headers of its parts
_TABLE_PARTS = ("file", "generic", "personalized")
_MOST_FIELDS = 1000
# By whether the form has a spec. A monitor's batch has none.
_HOW_TO_SEND = {
    True: "Send the parts `spec` and `file`: "
    'curl -F file=@audit.csv -F \'spec={"groups":["sex"]}\'',
    False: "Send the part `file`, and no spec, which is the monitor's: curl -F file=@batch.csv",
}


async def receive(
    request: Request,
    settings: Settings,
    folder: Path,
    *,
    with_spec: bool,
    with_fields: bool = False,
) -> Upload:
    """Save a JSON document or a form, refusing it as soon as it is known to be too large."""
    media_type, options = parse_options_header(request.headers.get("content-type", ""))
    how = _HOW_TO_SEND[with_spec]
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise UnknownFormat(
            "unsupported_encoding", "Remove Content-Encoding: a gzipped `file` part needs none."
        )
    if media_type.lower() == b"application/json":
        limit = min(settings.max_document_bytes, settings.max_upload_bytes)
        with (folder / "file").open("wb") as file:
            await _copy(request, file.write, limit, too_large("The JSON document", limit))
        return Upload(folder / "file", None)
    if media_type.lower() != b"multipart/form-data":
        raise UnknownFormat(
            "unsupported_media_type",
            f"Content-Type must be application/json or multipart/form-data. {how}",
        )
    limit = settings.max_upload_bytes + settings.max_spec_bytes + _FRAMING_BYTES
    try:
        with closing(
            _Form(options.get(b"boundary", b""), folder, settings, with_spec, with_fields)
        ) as form:
            await _copy(request, form.write, limit, _too_large_together(settings))
        return form.upload()
    except FormParserError:
        detail = f"The multipart body is broken or cut short. {how}"
        raise Unparsable("malformed_form", detail) from None


async def _copy(
    request: Request, write: Callable[[bytes], object], limit: int, error: TooLarge
) -> None:
    """Write in blocks of about 1 MiB, since each is handed to a thread."""
    block = bytearray()
    async for chunk in chunks_of(request, limit, error):
        block += chunk
        if len(block) >= MIB:
            await to_thread.run_sync(write, bytes(block))
            block.clear()
    await to_thread.run_sync(write, bytes(block))


def _too_large_together(settings: Settings) -> TooLarge:
    return too_large("The upload, with all its files,", settings.max_upload_bytes)


class _Form:
    """Writes each part that holds a table to a file of its name, and keeps the `spec` part.

    Starlette's own parser gives files without a path, which a child process could not open.
    """

    def __init__(
        self, boundary: bytes, folder: Path, settings: Settings, with_spec: bool, with_fields: bool
    ) -> None:
        # A page's fields share the buffer of the spec. Each is known by its name and its start.
        self._fields: list[tuple[str, int]] | None = [] if with_fields else None
        self._required, self._how = ["spec"] * with_spec + ["file"], _HOW_TO_SEND[with_spec]
        self._folder, self._settings = folder, settings
        self._file: BinaryIO | None = None
        self._table_bytes = 0
        self._header, self._spec, self._first_bytes = bytearray(), bytearray(), bytearray()
        self._part_name = ""
        self._parts_seen: set[str] = set()
        self._ended = False
        self.write = MultipartParser(
            boundary,
            {
                "on_header_field": self._add_to_header,
                "on_header_value": self._add_to_header,
                "on_header_end": self._end_header,
                "on_headers_finished": self._begin_part,
                "on_part_data": self._add_to_part,
                "on_part_end": self.close,
                "on_end": self._end,
            },
        ).write

    def _add_to_header(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _end_header(self) -> None:
        if self._header.lower().startswith(b"content-disposition"):
            name = parse_options_header(bytes(self._header))[1].get(b"name", b"")
            self._part_name = name.decode(errors="replace")[:100]
        self._header.clear()

    def _begin_part(self) -> None:
        name, self._part_name = self._part_name, ""
        if self._fields is not None and name != "file" and len(self._fields) < _MOST_FIELDS:
            self._fields.append((name, len(self._spec)))
            self._file = None
            return
        if name not in (*self._required, *_TABLE_PARTS) or name in self._parts_seen:
            cause = "comes twice" if name in self._parts_seen else "is unknown"
            raise Invalid(
                "unexpected_part",
                f"The part `{name}` {cause}. {self._how}. With `join_on`, you may add "
                "`generic` and `personalized`.",
            )
        self._parts_seen.add(name)
        self._first_bytes.clear()
        self._file = (self._folder / name).open("wb") if name in _TABLE_PARTS else None

    def _add_to_part(self, data: bytes, start: int, end: int) -> None:
        if self._file:
            part = memoryview(data)[start:end]
            self._first_bytes += part[: len(_WORKBOOK_START) - len(self._first_bytes)]
            self._table_bytes += self._file.write(part)
            workbook_limit = self._settings.max_document_bytes
            if self._first_bytes == _WORKBOOK_START and self._file.tell() > workbook_limit:
                raise too_large("The workbook", workbook_limit)
            if self._table_bytes > self._settings.max_upload_bytes:
                raise _too_large_together(self._settings)
        else:
            self._spec += data[start:end]
            if len(self._spec) > self._settings.max_spec_bytes:
                fix = "Put the data in the `file` part, and shorten `metadata`."
                raise too_large("The spec", self._settings.max_spec_bytes, fix)

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _end(self) -> None:
        self._ended = True

    def upload(self) -> Upload:
        if not self._ended:  # a body cut at a line's end would be audited as if it were whole
            raise FormParserError
        for name in self._required:
            if name not in self._parts_seen:
                raise Invalid("missing_part", f"The part `{name}` is missing. {self._how}")
        models = {name: self._folder / name for name in sorted(self._parts_seen - {"spec", "file"})}
        fields: dict[str, list[str]] = {}
        for (name, start), (_, end) in pairwise([*(self._fields or ()), ("", len(self._spec))]):
            fields.setdefault(name, []).append(self._spec[start:end].decode(errors="replace"))
        return Upload(self._folder / "file", bytes(self._spec), models, fields)
