"""Small synthetic files that cost much to read. Each is written a part at a time."""

import gzip
from itertools import repeat
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import xlsxwriter
from pyarrow import parquet

COLUMNS = ["g", "label", "generic", "personalized"]


def _with_outcomes(groups: pl.Series) -> pl.DataFrame:
    draws = np.random.default_rng(0).random((3, len(groups))) < 0.02
    return pl.DataFrame(dict(zip(COLUMNS, [groups, *draws.astype(np.int8)], strict=True)))


def _repeated(frame: pl.DataFrame, times: int) -> pa.Table:
    return pa.concat_tables(repeat(frame.rechunk().to_arrow(), times))


def _write_stream(table: pa.Table, path: Path) -> None:
    options = pa.ipc.IpcWriteOptions(compression="zstd")
    with pa.ipc.new_stream(str(path), table.schema, options=options) as stream:
        stream.write_table(table)


def _texts(length: int, rows: int) -> pl.Series:
    return pl.Series(["x" * length, "y" * length] * (rows // 2))


def parquet_of_long_values(path: Path) -> None:
    rows = _repeated(_with_outcomes(_texts(100_000, 500)), 100)
    parquet.write_table(rows, path, compression="zstd", use_dictionary=False, write_batch_size=10)


def workbook_with_a_shared_text(path: Path) -> None:
    with xlsxwriter.Workbook(path) as workbook:
        sheet, note = workbook.add_worksheet(), "x" * 32_000
        sheet.write_row(0, 0, [*COLUMNS, "note"])
        for number, row in enumerate(_with_outcomes(_texts(1, 60_000)).iter_rows(), 1):
            sheet.write_row(number, 0, [*row, note])


def stream_of_long_values(path: Path) -> None:
    _write_stream(_repeated(_with_outcomes(_texts(900, 100_000)), 50), path)


def stream_of_many_rows(path: Path) -> None:
    _write_stream(_repeated(_with_outcomes(_texts(1, 10**6)), 160), path)


def empty_records(path: Path) -> None:
    path.write_bytes(gzip.compress(b"[%b{}]" % (b"{}," * 33_000_000)))


def one_huge_record(path: Path) -> None:
    """No reader can cut this into batches."""
    path.write_bytes(gzip.compress(b'[{"g":[%b[]]}]' % (b"[]," * 33_000_000)))


def many_groups(path: Path, groups: int) -> None:
    """Counts that differ from group to group, so that no bound can be reused."""
    cells = np.arange(8 * groups)
    outcomes = {name: cells >> bit & 1 for bit, name in enumerate(COLUMNS[1:])}
    people = np.random.default_rng(0).integers(1, 200, len(cells))
    pl.DataFrame({"g": cells >> 3, **outcomes, "n": people}).write_parquet(path)
