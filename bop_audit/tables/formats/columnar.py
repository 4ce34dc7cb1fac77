"""Parquet and Arrow IPC."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import polars as pl
from arro3.io import read_ipc, read_ipc_stream, read_parquet

from bop_audit.schemas.input_limits import InputLimits
from bop_audit.tables.columns import match_columns, unused_counts
from bop_audit.tables.faults import joined_files
from bop_audit.tables.formats.arrow_stream import empty_stream, pieces
from bop_audit.tables.formats.arrow_types import frames_of, schema_of, suits_polars
from bop_audit.tables.formats.copies import without_copies
from bop_audit.tables.formats.parquet_footer import inspect_columns, unexplained_bytes
from bop_audit.tables.table import Batch, Table, batch_rows, slices
from bop_audit.tally.shape import Shape

_BATCH_BYTES = 2**25
_ARRO3_ROWS = 2**13
# Given the position of each column that is wanted, this reads them from the top.
Frames = Callable[[Mapping[str, int]], Iterator[pl.DataFrame]]


def open_parquet(path: Path, shape: Shape, limits: InputLimits) -> Table:
    # The footer describes only the last of several joined files, so the others' bytes are extra.
    _refuse_joined(path, b"PAR1PAR1", within=unexplained_bytes(path) + 8)
    schema = schema_of(partial(read_parquet, path))
    frame = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    names = frame.collect_schema().names() if schema is None else schema.names
    chunks = inspect_columns(path, {names[at] for at in match_columns(names, shape).values()})
    rows = _rows_of_long_values(chunks, limits)
    if schema is None or (suits_polars(schema, "parquet") and rows is None):
        return _open_frame("parquet", frame, shape, unit=chunks[0][0] if chunks else 1)
    reader = partial(read_parquet, path, batch_size=rows or _ARRO3_ROWS)
    return _open_frames("parquet", names, partial(frames_of, reader), shape)


def open_arrow_file(path: Path, shape: Shape) -> Table:
    _refuse_joined(path, b"ARROW1ARROW1")
    # Given the whole file, arro3 would decode its dictionaries before it gave the schema.
    schema = schema_of(lambda: read_ipc_stream(empty_stream(path)))
    if schema is None or suits_polars(schema, "arrow"):
        return _open_frame("arrow", pl.scan_ipc(path, glob=False, hive_partitioning=False), shape)
    return _open_frames("arrow", schema.names, partial(frames_of, partial(read_ipc, path)), shape)


def open_arrow_stream(path: Path, shape: Shape) -> Table:
    empty = empty_stream(path)
    schema = schema_of(partial(read_ipc_stream, empty))
    names = pl.read_ipc_stream(empty).columns if schema is None else schema.names
    by_polars = schema is None or suits_polars(schema, "arrow")

    def frames(positions: Mapping[str, int]) -> Iterator[pl.DataFrame]:
        for piece in pieces(path):
            if by_polars:
                frame = pl.read_ipc_stream(piece, columns=sorted(set(positions.values())))
                yield pl.DataFrame({key: frame[names[at]] for key, at in positions.items()})
            else:
                yield from frames_of(partial(read_ipc_stream, piece), positions)

    return _open_frames("arrow", names, frames, shape)


def _rows_of_long_values(chunks: list[tuple[int, int]], limits: InputLimits) -> int | None:
    """How many rows to decode at once, if the columns hold much text that is over the limit.

    Polars decodes a whole row group, and the first few rows are enough to refuse such a file.
    """
    longest = 4 * limits.max_value_length + 16  # in bytes of UTF-8, with room for a value's length
    long = [(values, size) for values, size in chunks if size > longest * values]
    if sum(size for _, size in long) <= _BATCH_BYTES:
        return None
    return max(1, min(_BATCH_BYTES * values // size for values, size in long))


def _refuse_joined(path: Path, seam: bytes, within: float = math.inf) -> None:
    """Refuse files that were joined end to end, since only one of them would be read.

    `seam` is the last bytes of one file followed by the first bytes of the next.
    """
    with path.open("rb") as file:
        tail = b""
        # A search holds the interpreter's lock, so each one covers only a block.
        while file.tell() < within and (block := file.read(2**20)):
            if seam in tail + block:
                raise joined_files()
            tail = block[-32:]


def _open_frame(format: str, frame: pl.LazyFrame, shape: Shape, unit: int = 1) -> Table:
    names = frame.collect_schema().names()
    positions = match_columns(names, shape)
    height = frame.select(pl.len()).collect().item()
    # Columns are chosen by position, because Polars reads names like `*` and `^a.*$` as patterns.
    chosen = frame.select(pl.nth(position).alias(role) for role, position in positions.items())
    notices = unused_counts(names, (names[position] for position in positions.values()))
    table = Table(format, lambda: slices(chosen, height, shape, unit), notices)
    return without_copies(table, positions, shape)


def _open_frames(format: str, names: Sequence[str], frames: Frames, shape: Shape) -> Table:
    positions, most_rows = match_columns(names, shape), batch_rows(shape)

    def batches() -> Iterator[Batch]:
        # A writer's batches can be tiny, and counting has a cost for each, so they are joined.
        joined: list[pl.DataFrame] = []
        rows, size = 0, 0.0
        for frame in (part for whole in frames(positions) for part in whole.iter_slices(most_rows)):
            joined.append(frame)
            rows, size = rows + frame.height, size + frame.estimated_size()
            if 2 * rows >= most_rows or size >= _BATCH_BYTES:
                yield Batch(pl.concat(joined).lazy(), 0)
                joined, rows, size = [], 0, 0
        if joined:
            yield Batch(pl.concat(joined).lazy(), 1)

    notices = unused_counts(names, (names[position] for position in positions.values()))
    return without_copies(Table(format, batches, notices), positions, shape)
