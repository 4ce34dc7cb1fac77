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
    # Cut between two batches, a stream would pass for a shorter one.
    if not stream.endswith(_END_OF_STREAM):
        raise corrupt("Arrow stream")
    # A stream starts with a mark, a length, and then bytes that depend only on its writer.
    _refuse_joined(path, re.escape(_END_OF_STREAM + stream[:4]) + b"...." + re.escape(stream[8:24]))
    return open_frame("arrow", pl.read_ipc_stream(stream).lazy(), shape)


def _refuse_joined(path: Path, seam: bytes) -> None:
    """Of files joined end to end, a reader would see just one."""
    with path.open("rb") as file:
        tail = b""
        while block := file.read(2**20):  # in blocks, since a search holds the interpreter's lock
            if re.search(seam, tail + block, re.DOTALL):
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
    # By position, since Polars takes names such as `*` and `^a.*$` for patterns.
    chosen = frame.select(pl.nth(at).alias(role) for role, at in positions.items())
    notices = unused_counts(names, (names[at] for at in positions.values()))
    return Table(format, lambda: slices(chosen, height, shape), notices)
