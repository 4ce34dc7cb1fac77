"""Stream a request's body to a file, refusing it as soon as it is known to be too large."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from anyio import to_thread
from fastapi import Request
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.requests import ClientDisconnect

from app.config.settings import Settings
from app.services.audits.submission import Upload
from bop_audit.errors import Invalid, TooLarge, UnknownFormat, Unparsable, no_room, too_large
from bop_audit.schemas.input_limits import MIB
from bop_audit.schemas.spec_checks import M, parse_members
from bop_audit.tables.formats.json_text import parse_json

_WORKBOOK_START = b"PK\x03\x04"
_FRAMING_BYTES = 64 * 1024  # room for a form's boundaries and the headers of its parts
_WORTH_A_HEAD_START = 16 * MIB
_TABLE_PARTS = ("file", "generic", "personalized")
# By whether the form has a spec. A monitor's batch has none.
_HOW_TO_SEND = {
    True: "Send the parts `spec` and `file`: "
    'curl -F file=@audit.csv -F \'spec={"groups":["sex"]}\'',
    False: "Send the part `file`, and no spec, which is the monitor's: curl -F file=@batch.csv",
}


async def _blocks(
    request: Request, limit: int, error: TooLarge, settings: Settings
) -> AsyncIterator[bytes]:
    """The body in blocks of about 1 MiB, since each block is handed to a thread to be written."""
    if int(request.headers.get("content-length", 0)) > limit:
        raise error
    stream, received, yielded, chunks = request.stream(), 0, 0, []
    # Waiting uses patience up, and each byte earns some back. A fast start saves up no more.
    most_patience, rate = settings.upload_idle_seconds, settings.min_upload_bytes_per_second
    patience = most_patience
    try:
        while True:
            asked_at = time.monotonic()
            async with asyncio.timeout(patience):
                if not (chunk := await anext(stream)):
                    break
            waited = time.monotonic() - asked_at
            patience = min(patience - waited + len(chunk) / rate, most_patience)
            received += len(chunk)
            if received > limit:
                raise error
            chunks.append(chunk)
            if received - yielded >= MIB:
                yield b"".join(chunks)
                yielded, chunks = received, []
    except (ClientDisconnect, TimeoutError):
        raise Unparsable(
            "body_incomplete",
            f"The body broke off, or fell {most_patience:g} s behind the minimum rate of {rate:,} "
            "bytes a second. Send it again, or send a tally from `bop-audit tally`.",
        ) from None
    yield b"".join(chunks)


async def small_body(request: Request, settings: Settings) -> bytes:
    limit = settings.max_spec_bytes
    error = too_large("The body", limit, "Send only what this route asks for.")
    return b"".join([b async for b in _blocks(request, limit, error, settings)])


async def members_in(request: Request, settings: Settings, kind: type[M]) -> M:
    """A small JSON body. No body at all counts as an object with no members."""
    body = await small_body(request, settings)
    return parse_members(kind, parse_json(body, settings, "body") if body else {})


async def receive(
    request: Request,
    settings: Settings,
    folder: Path,
    *,
    with_spec: bool = True,
    on_large: Callable[[Upload], None] | None = None,
) -> Upload:
    """`on_large` hears of a large `file` that is under way, if its spec came before it."""
    media_type, options = parse_options_header(request.headers.get("content-type", ""))
    media_type, how = media_type.lower(), _HOW_TO_SEND[with_spec]
    if request.headers.get("content-encoding", "identity").lower() != "identity":
        raise UnknownFormat(
            "unsupported_encoding", "Remove Content-Encoding: a gzipped `file` part needs none."
        )

    async def copy_body(write: Callable[[bytes], object], limit: int, error: TooLarge) -> None:
        async for block in _blocks(request, limit, error, settings):
            try:
                await to_thread.run_sync(write, block)
            except OSError as cause:
                raise no_room() from cause

    with ExitStack() as open_files:

        def create(name: str) -> BinaryIO:
            return open_files.enter_context((folder / name).open("wb"))

        if media_type == b"application/json":
            limit = min(settings.max_document_bytes, settings.max_upload_bytes)
            await copy_body(create("file").write, limit, too_large("The JSON document", limit))
            return Upload(folder / "file", None)
        if media_type != b"multipart/form-data":
            raise UnknownFormat(
                "unsupported_media_type",
                f"Content-Type must be application/json or multipart/form-data. {how}",
            )
        try:
            form = _Form(options.get(b"boundary", b""), create, settings, with_spec)
            limit = settings.max_upload_bytes + settings.max_spec_bytes + _FRAMING_BYTES

            def write(block: bytes) -> None:
                form.write(block)
                if on_large and (spec := form.spec_of_large_file()):
                    on_large(Upload(folder / "file", spec))

            await copy_body(write, limit, _too_large_together(settings))
        except FormParserError:
            raise _broken_form(how) from None
        spec, models = form.finish()
        return Upload(folder / "file", spec, {name: folder / name for name in models})


def _too_large_together(settings: Settings) -> TooLarge:
    return too_large("The upload, with all its files,", settings.max_upload_bytes)


def _broken_form(how: str) -> Unparsable:
    return Unparsable("malformed_form", f"The multipart body is broken or cut short. {how}")


class _Form:
    """Sends each part that holds a table to a file of its name, and keeps the `spec` part."""

    def __init__(
        self,
        boundary: bytes,
        create: Callable[[str], BinaryIO],
        settings: Settings,
        with_spec: bool,
    ) -> None:
        self._required, self._how = ["spec"] * with_spec + ["file"], _HOW_TO_SEND[with_spec]
        if not boundary:
            raise _broken_form(self._how)
        self._create, self._settings = create, settings
        self._file: BinaryIO | None = None
        self._table_bytes = 0
        self._header, self._spec, self._first_bytes = bytearray(), bytearray(), bytearray()
        self._part_name = ""
        self._parts_seen: set[str] = set()
        self._ended = False
        self.write = MultipartParser(
            boundary,
            {
                "on_part_begin": self._begin_part,
                "on_header_field": self._add_to_header,
                "on_header_value": self._add_to_header,
                "on_header_end": self._end_header,
                "on_headers_finished": self._check_name,
                "on_part_data": self._add_to_part,
                "on_end": self._end,
            },
        ).write

    def _begin_part(self) -> None:
        self._part_name, self._file = "", None
        self._first_bytes.clear()

    def _add_to_header(self, data: bytes, start: int, end: int) -> None:
        self._header += data[start:end]

    def _end_header(self) -> None:
        if self._header.lower().startswith(b"content-disposition"):
            name = parse_options_header(bytes(self._header))[1].get(b"name", b"")
            self._part_name = name.decode(errors="replace")[:100]
        self._header.clear()

    def _check_name(self) -> None:
        name = self._part_name
        if name not in (*self._required, *_TABLE_PARTS) or name in self._parts_seen:
            cause = "comes twice" if name in self._parts_seen else "is unknown"
            raise Invalid(
                "unexpected_part",
                f"The part `{name}` {cause}. {self._how}. With `join_on`, you may add "
                "`generic` and `personalized`.",
            )
        self._parts_seen.add(name)
        if name in _TABLE_PARTS:
            self._file = self._create(name)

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

    def spec_of_large_file(self) -> bytes | None:
        is_alone = self._part_name == "file" and self._parts_seen == {"spec", "file"}
        return bytes(self._spec) if is_alone and self._table_bytes > _WORTH_A_HEAD_START else None

    def _end(self) -> None:
        self._ended = True

    def finish(self) -> tuple[bytes, list[str]]:
        """The spec, and the names of the parts that hold a model's predictions."""
        # A body cut at a line's end would otherwise be audited as if it were whole.
        if not self._ended:
            raise _broken_form(self._how)
        for name in self._required:
            if name not in self._parts_seen:
                raise Invalid("missing_part", f"The part `{name}` is missing. {self._how}")
        return bytes(self._spec), sorted(self._parts_seen - {"spec", "file"})
