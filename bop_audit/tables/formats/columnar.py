"""Parquet and Arrow IPC, and the way from Arrow's types to Polars'."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
from pyarrow import compute, parquet

from bop_audit.errors import data_error
from bop_audit.tables.columns import match_columns, unused_counts
from bop_audit.tables.faults import corrupt, joined_files, nested_value, quote, unsupported_type
from bop_audit.tables.table import Batch, Table, batch_rows
from bop_audit.tables.values import without_padding
from bop_audit.tally.shape import Shape

STREAM_START = b"\xff\xff\xff\xff"
_STREAM_END = STREAM_START + bytes(4)
_BATCH_BYTES = 2**25
_PARQUET_OPTIONS = {"page_checksum_verification": True, "pre_buffer": False, "buffer_size": 2**20}
# Given the rising positions of some columns, this reads them from the top. Each batch comes with
# the share of the file read so far.
_Reader = Callable[[list[int]], Iterator[tuple[pa.RecordBatch, float]]]


def open_parquet(path: Path, shape: Shape) -> Table:
    with pa.OSFile(str(path)) as source:
        file = parquet.ParquetFile(source)
        names, footer = file.schema_arrow.names, file.metadata
        # The footer describes only the last of several joined files, so the others are surplus.
        groups = map(footer.row_group, range(footer.num_row_groups))
        stored = (g.column(at).total_compressed_size for g in groups for at in range(g.num_columns))
        _refuse_joined(source, b"PAR1PAR1", source.size() - sum(stored))
    positions = match_columns(names, shape)
    # A group's name is decoded once, and not for every row.
    plain = {footer.schema.column(at).path for at in range(footer.num_columns)}
    coded = plain & {names[positions[role]] for role in shape.group_roles}

    def read(wanted: list[int]) -> Iterator[tuple[pa.RecordBatch, float]]:
        rows, columns = 0, list(dict.fromkeys(names[at] for at in wanted))
        with pa.OSFile(str(path)) as source:
            file = parquet.ParquetFile(source, read_dictionary=coded, **_PARQUET_OPTIONS)
            try:
                for batch in file.iter_batches(batch_rows(shape), columns=columns):
                    rows += batch.num_rows
                    # Columns come in the order asked for, and a name brings all that share it.
                    found = batch.schema.get_all_field_indices
                    places = [found(names[at])[names[:at].count(names[at])] for at in wanted]
                    yield batch.select(places), rows / max(footer.num_rows, rows, 1)
            except OSError:
                _refuse_bad_checksum(file, columns)
                raise
        if rows != footer.num_rows:
            raise corrupt("file")

    return arrow_table("parquet", names, positions, read, shape)


def _refuse_bad_checksum(file: parquet.ParquetFile, columns: Iterable[str]) -> None:
    """pyarrow does not say which column failed, so each is read by itself."""
    for column in columns:
        try:
            file.scan_contents([column])
        except OSError as error:
            if "checksum" in str(error):
                raise data_error(
                    "corrupt_file",
                    f"The Parquet file is corrupt: a page of the column {quote(column)} does not "
                    "match its checksum. Copy or export the file again.",
                    column,
                ) from None


def open_arrow_file(path: Path, shape: Shape) -> Table:
    with pa.OSFile(str(path)) as source:
        _refuse_joined(source, b"ARROW1ARROW1", source.size())
        names = _open_ipc(pa.ipc.open_file, source).schema.names

    def read(wanted: list[int]) -> Iterator[tuple[pa.RecordBatch, float]]:
        with pa.OSFile(str(path)) as source:
            file = _open_ipc(pa.ipc.open_file, source, wanted)
            for at in range(file.num_record_batches):
                yield file.get_batch(at), (at + 1) / file.num_record_batches

    return arrow_table("arrow", names, match_columns(names, shape), read, shape)


def open_arrow_stream(path: Path, shape: Shape) -> Table:
    with pa.OSFile(str(path)) as source:
        names = _open_ipc(pa.ipc.open_stream, source).schema.names
        # A stream that was cut off between two batches must not be read as a shorter table.
        source.seek(-len(_STREAM_END), os.SEEK_END)
        if source.read() != _STREAM_END:
            raise corrupt("Arrow stream")

    def read(wanted: list[int]) -> Iterator[tuple[pa.RecordBatch, float]]:
        with pa.OSFile(str(path)) as source:
            for batch in _open_ipc(pa.ipc.open_stream, source, wanted):
                yield batch, source.tell() / source.size()
            if rest := source.read(len(STREAM_START)):
                raise joined_files() if rest == STREAM_START else corrupt("Arrow stream")

    return arrow_table("arrow", names, match_columns(names, shape), read, shape)


def _open_ipc(opener: Any, source: pa.NativeFile, wanted: list[int] | None = None) -> Any:
    options = pa.ipc.IpcReadOptions(included_fields=wanted)
    try:
        return opener(source, options=options)
    except pa.ArrowException:
        raise
    except TypeError:
        # The type that pandas registers for intervals fails on categories, as `pd.cut` makes them.
        interval = pa.array(sys.modules["pandas"].interval_range(0, 1).array).type
    pa.unregister_extension_type(interval.extension_name)
    try:
        source.seek(0)
        return opener(source, options=options)
    finally:
        pa.register_extension_type(interval)


def arrow_table(
    format: str, names: Sequence[str], positions: Mapping[str, int], read: _Reader, shape: Shape
) -> Table:
    wanted, most_rows = sorted(set(positions.values())), batch_rows(shape)
    named = set(shape.group_roles) - set(shape.numbered_keys)  # counted faster by code than by text

    def frame_of(parts: list[pa.RecordBatch]) -> pl.DataFrame:
        joined = pa.Table.from_batches(parts)
        columns = dict(zip(wanted, zip(joined.columns, joined.schema, strict=True), strict=True))
        return pl.DataFrame(
            {
                role: series_from_arrow(*columns[at], keep_codes=role in named)
                for role, at in positions.items()
            }
        )

    def batches() -> Iterator[Batch]:
        # A writer's batches can be tiny, and counting has a cost for each, so they are joined.
        parts: list[pa.RecordBatch] = []
        rows = size = 0
        for batch, done in read(wanted):
            batch.validate()
            for start in range(0, batch.num_rows, most_rows):
                parts.append(batch.slice(start, most_rows))
                rows, size = rows + parts[-1].num_rows, size + batch.get_total_buffer_size()
                if 2 * rows >= most_rows or size >= _BATCH_BYTES:
                    yield Batch(frame_of(parts), done)
                    parts, rows, size = [], 0, 0
        if parts:
            yield Batch(frame_of(parts), 1)

    return Table(format, batches, unused_counts(names, (names[at] for at in wanted)))


def series_from_arrow(
    column: pa.ChunkedArray, field: pa.Field, *, keep_codes: bool = False
) -> pl.Series:
    """The field has the column's name, and says whether it holds pandas' intervals or periods."""
    column.validate(full=True)  # Polars trusts the offsets and the UTF-8 that it is handed
    kind = column.type
    if pa.types.is_dictionary(kind):
        coded = column.combine_chunks()
        values = series_from_arrow(pa.chunked_array([coded.dictionary]), field)
        if keep_codes and values.dtype == pl.String:
            values = values.cast(pl.Categorical)
        return values.gather(pl.Series(coded.indices))
    if pa.types.is_run_end_encoded(kind):
        return series_from_arrow(compute.run_end_decode(column), field)
    if pa.types.is_decimal256(kind):
        return without_padding(pl.Series(column.cast(pa.string())))
    if pa.types.is_timestamp(kind) and kind.tz:  # Polars knows no zone such as +05:30
        column = column.cast(pa.timestamp(kind.unit, "UTC"))
    if pa.types.is_interval(kind):
        raise unsupported_type(field.name, str(kind))
    holds_floats = pa.types.is_floating(getattr(kind, "value_type", pa.null()))  # probabilities
    if (
        pa.types.is_nested(kind)
        and not holds_floats
        and b"ARROW:extension:name" not in (field.metadata or {})
    ):
        raise nested_value(field.name)
    schema = pa.schema([field.with_type(column.type).with_name("values")])
    return pl.DataFrame(pa.table([column], schema=schema).to_reader()).to_series()


def _refuse_joined(source: pa.NativeFile, seam: bytes, within: int) -> None:
    """Refuse files that were joined end to end, since only one of them would be read.

    `seam` is the last bytes of one file followed by the first bytes of the next.
    """
    for start in range(0, min(within, source.size()), 2**20):
        if seam in source.read_at(min(2**20, within - start) + len(seam), start):
            raise joined_files()
