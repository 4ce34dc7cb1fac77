"""Parquet and Arrow IPC."""

import re
from pathlib import Path

import polars as pl

from bop_audit.errors import data_error
from bop_audit.tables.columns import match_columns, unused_counts
from bop_audit.tables.faults import corrupt
from bop_audit.tables.table import Table, slices
from bop_audit.tally.shape import Shape

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"


def open_parquet(path: Path, shape: Shape) -> Table:
    _refuse_joined(path, b"PAR1PAR1")
    return open_frame("parquet", pl.scan_parquet(path, glob=False, hive_partitioning=False), shape)


def open_arrow_file(path: Path, shape: Shape) -> Table:
    _refuse_joined(path, b"ARROW1ARROW1")
    return open_frame("arrow", pl.scan_ipc(path, glob=False, hive_partitioning=False), shape)


def open_arrow_stream(path: Path, shape: Shape) -> Table:
    stream = path.read_bytes()
    # A stream that was cut off between two batches would otherwise be read as a shorter table.
    if not stream.endswith(_END_OF_STREAM):
        raise corrupt("Arrow stream")
    # A stream starts with a 4-byte marker, a 4-byte length, and then bytes that depend only on its
    # writer. An end marker followed by such a start means that a second stream follows.
    _refuse_joined(path, re.escape(_END_OF_STREAM + stream[:4]) + b"...." + re.escape(stream[8:24]))
    return open_frame("arrow", pl.read_ipc_stream(stream).lazy(), shape)


def _refuse_joined(path: Path, seam_pattern: bytes) -> None:
    """Refuse files that were joined end to end, since Polars would read only one of them.

    `seam_pattern` matches the last bytes of one file followed by the first bytes of the next.
    """
    with path.open("rb") as file:
        tail = b""
        # A search holds the interpreter's lock, so each one covers only a block.
        while block := file.read(2**20):
            if re.search(seam_pattern, tail + block, re.DOTALL):
                raise data_error(
                    "joined_files",
                    "This is several files joined end to end, which the format does not allow. "
                    "Write them as one, or add them up with `bop-audit tally`.",
                )
            tail = block[-32:]


def open_frame(format: str, frame: pl.LazyFrame, shape: Shape) -> Table:
    names = frame.collect_schema().names()
    positions = match_columns(names, shape)
    height = frame.select(pl.len()).collect().item()
    # Columns are chosen by position, because Polars reads names like `*` and `^a.*$` as patterns.
    chosen = frame.select(pl.nth(position).alias(role) for role, position in positions.items())
    notices = unused_counts(names, (names[position] for position in positions.values()))
    return Table(format, lambda: slices(chosen, height, shape), notices)
