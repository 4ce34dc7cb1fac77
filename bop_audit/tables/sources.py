"""The first step of a table's way: any source as batches of role-named columns, or as a tally."""

import gzip
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec
import polars as pl
import pyarrow as pa

from bop_audit.errors import data_error, too_large
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.tables.faults import corrupt, no_rows
from bop_audit.tables.formats.detection import head_of, open_file, unpack
from bop_audit.tables.formats.json_tables import open_document
from bop_audit.tables.formats.memory import open_object
from bop_audit.tables.row_checks import checked
from bop_audit.tables.size_limits import check_size, max_cells
from bop_audit.tables.table import Table
from bop_audit.tables.totals import refusing_totals
from bop_audit.tally.file import MAGIC, decode
from bop_audit.tally.raw import Tally, narrowed
from bop_audit.tally.shape import Shape


@contextmanager
def open_source(
    source: object, shape: Shape, limits: InputLimits
) -> Iterator[tuple[Table | Tally, str | None]]:
    """The rows or the tally of a `Path`, a `Tally`, a request's `data` or a table in memory.

    They come with the name of the compression that was around them, if any.
    """
    with ExitStack() as scratch, refusing_damage():
        compression = None
        if isinstance(source, Path):
            path, compression = unpack(source, limits, scratch)
            source = _decode(path, limits) if head_of(path).startswith(MAGIC) else path
        if isinstance(source, Tally):
            check_size(source, limits)
            yield narrowed(source, shape), compression
            return
        if isinstance(source, Path):
            table = open_file(source, shape, limits)
        elif isinstance(source, msgspec.Raw):
            table = open_document(source, shape)
        else:
            table = open_object(source, shape)
        yield refusing_totals(checked(table, shape), shape), compression


def used_columns(source: object, shape: Shape) -> pl.DataFrame:
    """The columns that play a role, from a table in memory."""
    with refusing_damage():
        frames = [batch.frame for batch in checked(open_object(source, shape), shape).batches()]
    if not frames:
        raise no_rows()
    rows = pl.concat(frames)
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
