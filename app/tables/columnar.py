"""Parquet and Arrow IPC."""

from pathlib import Path

import polars as pl

from app.tables.columns import match_columns, unused_counts
from app.tables.faults import corrupt
from app.tables.table import Table, slices
from app.tally.shape import Shape

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


def open_parquet(path: Path, shape: Shape) -> Table:
    return open_frame("parquet", pl.scan_parquet(path, glob=False, hive_partitioning=False), shape)


def open_arrow_file(path: Path, shape: Shape) -> Table:
    return open_frame("arrow", pl.scan_ipc(path, glob=False, hive_partitioning=False), shape)


def open_arrow_stream(path: Path, shape: Shape) -> Table:
    with path.open("rb") as file:
        # Cut between two batches, a stream would pass for a shorter one.
        file.seek(max(0, path.stat().st_size - len(_END_OF_STREAM)))
        if file.read() != _END_OF_STREAM:
            raise corrupt("Arrow stream")
        file.seek(0)
        return open_frame("arrow", pl.read_ipc_stream(file).lazy(), shape)


def open_frame(format: str, frame: pl.LazyFrame, shape: Shape) -> Table:
    names = frame.collect_schema().names()
    positions = match_columns(names, shape)
    height = frame.select(pl.len()).collect().item()
    # By position, since Polars takes names such as `*` and `^a.*$` for patterns.
    chosen = frame.select(pl.nth(at).alias(role) for role, at in positions.items())
    notices = unused_counts(names, (names[at] for at in positions.values()))
    return Table(format, lambda: slices(chosen, height, shape), notices)
