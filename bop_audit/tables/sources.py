"""The first step of a table's way: any source as batches of role-named columns, or as a tally."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import msgspec
import polars as pl
import pyarrow as pa

from bop_audit.errors import AuditError, data_error, spec_error, too_large
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.tables.faults import corrupt, no_rows
from bop_audit.tables.formats.detection import head_of, open_file, unpack
from bop_audit.tables.formats.json_tables import open_document
from bop_audit.tables.formats.memory import open_object
from bop_audit.tables.formats.streams import is_stream, open_stream
from bop_audit.tables.parts import Parts, naming_the_part, part_shapes
from bop_audit.tables.row_checks import checked
from bop_audit.tables.size_limits import check_size, max_cells
from bop_audit.tables.spill import Spill
from bop_audit.tables.table import Table
from bop_audit.tables.totals import refusing_totals
from bop_audit.tally.file import MAGIC, decode
from bop_audit.tally.raw import Tally, narrowed
from bop_audit.tally.shape import Shape


@contextmanager
def open_source(
    source: object, shape: Shape, limits: InputLimits, join_on: str | None = None
) -> Iterator[tuple[dict[str, Table] | Tally, str | None]]:
    """The tables or the tally of a source, and the compression that was around its one file.

    A source is a `Path`, a `Tally`, a request's `data`, a table in memory, or `Parts` of these. The
    main table is under `file`, and any table of predictions is under its model's role.
    """
    parts = source if isinstance(source, Parts) else Parts(source)
    with ExitStack() as scratch, refusing_damage():
        if parts.models and shape.inputs:
            raise spec_error(
                "Long form, experiments, times to an event and class probabilities take one table. "
                "Put the parts together first, and leave out `generic` and `personalized`.",
                "/join_on",
            )
        if parts.models:
            yield _open_parts(parts, shape, join_on, limits, scratch), None
        else:
            content, compression = _unpacked(parts.file, limits, scratch)
            if isinstance(content, Tally):
                check_size(content, limits)
                yield narrowed(content, shape), compression
            else:
                yield {"file": _open_table(content, shape.as_read, limits, scratch)}, compression


def _unpacked(source: object, limits: InputLimits, scratch: ExitStack) -> tuple[object, str | None]:
    if not isinstance(source, Path):
        return source, None
    path, compression = unpack(source, limits, scratch)
    return _decode(path, limits) if head_of(path).startswith(MAGIC) else path, compression


def _open_table(content: object, shape: Shape, limits: InputLimits, scratch: ExitStack) -> Table:
    if isinstance(content, Tally):
        raise data_error(
            "tally_in_join", "A tally keeps no ids, so it cannot be joined: send the table's rows."
        )
    if isinstance(content, Path):
        table = open_file(content, shape, limits)
    elif isinstance(content, msgspec.Raw):
        table = open_document(content, shape)
    elif is_stream(content):
        table = open_stream(content, shape, scratch.enter_context(Spill(limits.temp_dir)))
    else:
        table = open_object(content, shape)
    return refusing_totals(checked(table, shape), shape)


def _open_parts(
    parts: Parts, shape: Shape, join_on: str | None, limits: InputLimits, scratch: ExitStack
) -> dict[str, Table]:
    shapes = part_shapes(parts, shape, join_on)
    main, _ = _unpacked(parts.file, limits, scratch)
    tables = {"file": _open_table(main, shapes["file"], limits, scratch)}
    for role, source in parts.models.items():
        with naming_the_part(role), refusing_damage():
            part, _ = _unpacked(source, limits, scratch)
            try:
                tables[role] = _open_table(
                    part, replace(shapes[role], label=shape.label), limits, scratch
                )
            except AuditError:  # a part need not have the label
                tables[role] = _open_table(part, shapes[role], limits, scratch)
    return tables


def used_columns(source: object, shape: Shape, limits: InputLimits) -> pl.DataFrame:
    """The columns that play a role, from a table in memory."""
    shape = shape.as_read
    with ExitStack() as scratch, refusing_damage():
        frames = [batch.frame for batch in _open_table(source, shape, limits, scratch).batches()]
    if not frames:
        raise no_rows()
    rows = pl.concat(frames, how="vertical_relaxed")
    return pl.DataFrame({column: rows[role] for role, column in shape.columns.items()})


def tally_in(path: Path, limits: InputLimits) -> Tally | None:
    """The tally that a file holds; None for any other file."""
    try:
        with gzip.open(path) as file:
            head = file.read(len(MAGIC))
    except (gzip.BadGzipFile, EOFError, zlib.error):
        head = head_of(path)
    if not head.startswith(MAGIC):
        return None
    with ExitStack() as scratch:
        return _decode(unpack(path, limits, scratch)[0], limits)


def _decode(path: Path, limits: InputLimits) -> Tally:
    most = min(limits.max_upload_bytes, 4 * limits.max_document_bytes)
    if path.stat().st_size > most:
        raise too_large("The tally file", most)
    return decode(path.read_bytes(), max_bytes=most, max_cells=max_cells(limits))


@contextmanager
def refusing_damage() -> Iterator[None]:
    """Files are decoded a batch at a time, so damage can surface at any step."""
    try:
        yield
    except MemoryError:  # pyarrow's is one of its own errors too
        raise
    except pa.ArrowNotImplementedError:
        raise data_error(
            "unsupported_type",
            "The table has a type of column that cannot be read, such as Polars' Int128, or is "
            "corrupt. Write only the columns that the audit uses, as text or 64-bit numbers.",
        ) from None
    except (
        pa.ArrowException,
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        UnicodeError,
    ):
        raise corrupt("file") from None
    except OSError as error:
        if error.errno is not None:  # the machine's fault, such as a full disk
            raise
        raise corrupt("file") from None
