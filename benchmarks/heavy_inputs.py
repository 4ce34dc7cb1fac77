"""Small synthetic files that cost much to read. Each is written a part at a time."""

import gzip
from itertools import repeat
from pathlib import Path

import numpy as np
import polars as pl
import xlsxwriter
from arro3.core import RecordBatchReader, Table
from arro3.io import write_ipc_stream, write_parquet

COLUMNS = ["g", "label", "generic", "personalized"]


def _with_outcomes(groups: pl.Series) -> pl.DataFrame:
    draws = np.random.default_rng(0).random((3, len(groups))) < 0.02
    return pl.DataFrame(dict(zip(COLUMNS, [groups, *draws.astype(np.int8)], strict=True)))


def _repeated(frame: pl.DataFrame, times: int) -> RecordBatchReader:
    [batch] = Table.from_arrow(frame.rechunk()).to_batches()
    return RecordBatchReader.from_batches(batch.schema, list(repeat(batch, times)))


def _texts(length: int, rows: int) -> pl.Series:
    return pl.Series(["x" * length, "y" * length] * (rows // 2))


def parquet_of_long_values(path: Path) -> None:
    rows = _repeated(_with_outcomes(_texts(100_000, 500)), 100)
    write_parquet(rows, path, compression="zstd(3)", dictionary_enabled=False)


def workbook_with_a_shared_text(path: Path) -> None:
    with xlsxwriter.Workbook(path) as workbook:
        sheet, note = workbook.add_worksheet(), "x" * 32_000
        sheet.write_row(0, 0, [*COLUMNS, "note"])
        for number, row in enumerate(_with_outcomes(_texts(1, 60_000)).iter_rows(), 1):
            sheet.write_row(number, 0, [*row, note])


def stream_of_long_values(path: Path) -> None:
    write_ipc_stream(_repeated(_with_outcomes(_texts(900, 100_000)), 50), path, compression="zstd")


def stream_of_many_rows(path: Path) -> None:
    write_ipc_stream(_repeated(_with_outcomes(_texts(1, 10**6)), 160), path, compression="zstd")


def empty_records(path: Path) -> None:
    path.write_bytes(gzip.compress(b"[%b{}]" % (b"{}," * 33_000_000)))


def one_huge_record(path: Path) -> None:
    """No reader can cut this into batches, so only the limit on memory stops it."""
    path.write_bytes(gzip.compress(b'[{"g":[%b[]]}]' % (b"[]," * 33_000_000)))


def many_groups(path: Path, groups: int) -> None:
    """Counts that differ from group to group, so that no bound can be reused."""
    cells = np.arange(8 * groups)
    outcomes = {name: cells >> bit & 1 for bit, name in enumerate(COLUMNS[1:])}
    people = np.random.default_rng(0).integers(1, 200, len(cells))
    pl.DataFrame({"g": cells >> 3, **outcomes, "n": people}).write_parquet(path)
