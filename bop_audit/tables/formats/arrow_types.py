"""Tables with a type of column that Polars lacks.

Polars opens no such table, even if nothing uses that column, so arro3 reads it. arro3 is slower,
since it decodes every column, on one thread.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import polars as pl
from arro3.core import Array, ChunkedArray, DataType, RecordBatchReader, Schema

from bop_audit.errors import AuditError, Invalid
from bop_audit.tables.faults import corrupt, unsupported_type
from bop_audit.tables.values import without_padding

OpenReader = Callable[[], RecordBatchReader]
# Types go by name here, because arro3's `is_run_end_encoded` is true of `Int64` and false of them.
_TYPES_POLARS_LACKS = (
    "Decimal256",
    "Interval",
    "LargeListView",
    "ListView",
    "RunEndEncoded",
    "Union",
)


def schema_of(open_reader: OpenReader) -> Schema | None:
    """None if the file is damaged or has a type that only Polars writes, such as `Int128`."""
    try:
        with _refusing_damage():
            return open_reader().schema
    except Invalid:
        return None


def suits_polars(schema: Schema, format: str) -> bool:
    if format == "arrow" and any(map(_is_coded, schema.types)):
        return False
    return len(set(schema.names)) == len(schema) and not any(map(_lacks, schema.types))


def frames_of(open_reader: OpenReader, positions: Mapping[str, int]) -> Iterator[pl.DataFrame]:
    """Each of the reader's batches, with a column for each key of `positions`."""
    with _refusing_damage():
        for batch in open_reader():
            names = batch.schema.names
            yield pl.DataFrame(
                {
                    key: series_from_arrow(batch.column(at), names[at])
                    for key, at in positions.items()
                }
            )


def series_from_arrow(array: Array | ChunkedArray, column: str) -> pl.Series:
    kind = array.type
    if kind.value_type and _is_coded(kind):
        return series_from_arrow(array.cast(array.field.with_type(kind.value_type)), column)
    if not _lacks(kind):
        return pl.Series(array)
    if DataType.is_timestamp(kind):
        return pl.Series(array.cast(DataType.timestamp("us", tz="+00:00")))
    if DataType.is_decimal256(kind):
        return without_padding(pl.Series(array.cast(DataType.string())))
    raise unsupported_type(column, _name(kind))


def _name(kind: DataType) -> str:
    return str(kind).removeprefix("arro3.core.DataType").strip("<>\n")


def _is_coded(kind: DataType) -> bool:
    """Runs, or categories that are not text. Polars fails on a gap in those, as from `pd.cut`."""
    if DataType.is_dictionary(kind) and kind.value_type:
        return "Utf8" not in _name(kind.value_type)
    return _name(kind).startswith("RunEndEncoded")


def _lacks(kind: DataType) -> bool:
    if DataType.is_timestamp(kind):  # Polars knows no offset such as +05:30
        return ":" in (kind.tz or "") and not (kind.tz or "").endswith(":00")
    if _name(kind).startswith(_TYPES_POLARS_LACKS):
        return True
    if DataType.is_struct(kind):
        # Parquet's VARIANT is a structure with these two fields.
        is_variant = {"metadata", "value"} <= {field.name for field in kind.fields}
        return is_variant or any(_lacks(field.type) for field in kind.fields)
    return kind.value_type is not None and _lacks(kind.value_type)


@contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except (AuditError, KeyboardInterrupt, SystemExit, GeneratorExit, MemoryError):
        raise
    except BaseException:  # arro3 raises a bare `Exception`, or a panic that has no public class
        raise corrupt("file") from None
