"""Rows that can be read only once: a database cursor's, or an Arrow stream's."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import polars as pl
import pyarrow as pa

from bop_audit.errors import data_error
from bop_audit.tables.columns import match_columns, unused_counts
from bop_audit.tables.formats.columnar import arrow_table
from bop_audit.tables.spill import Spill
from bop_audit.tables.table import Batch, Table
from bop_audit.tables.values import series_of
from bop_audit.tally.shape import Shape

_FETCHED_AT_ONCE = 2**16


def is_stream(source: object) -> bool:
    if isinstance(source, pl.DataFrame | pl.LazyFrame | pl.Series | pa.ChunkedArray) or hasattr(
        source, "iloc"
    ):
        return False
    return hasattr(source, "__arrow_c_stream__") or hasattr(source, "fetchmany")


def open_stream(source: Any, shape: Shape, spill: Spill) -> Table:
    """The used columns are set aside, since the rows behind a fault are looked up later."""
    if hasattr(source, "__arrow_c_stream__"):
        reader = pa.RecordBatchReader.from_stream(source)
        names = reader.schema.names
        positions = match_columns(names, shape)

        def read(wanted: Sequence[int]) -> Iterator[tuple[pa.RecordBatch, float]]:
            return ((batch.select(wanted), 0) for batch in reader)

        spill.extend(
            each.frame for each in arrow_table("memory", names, positions, read, shape).batches()
        )
    else:
        names = _names(source)
        positions = match_columns(names, shape)
        while rows := source.fetchmany(_FETCHED_AT_ONCE):
            if isinstance(rows[0], Mapping):
                rows = [[*row.values()] for row in rows]
            spill.add(
                pl.DataFrame(
                    {
                        role: series_of([row[at] for row in rows], names[at], spill.rows)
                        for role, at in positions.items()
                    }
                )
            )

    def batches() -> Iterator[Batch]:
        done = 0
        for frame in spill.batches():
            done += frame.height
            yield Batch(frame, done / max(spill.rows, 1))

    return Table("memory", batches, unused_counts(names, (names[at] for at in positions.values())))


def _names(cursor: Any) -> list[str]:
    if hasattr(cursor, "keys"):  # SQLAlchemy's result
        return list(cursor.keys())
    if cursor.description is None:
        raise data_error("no_rows", "The cursor has no result: execute a SELECT on it first.")
    return [column[0] for column in cursor.description]
