"""Small files that hold much: only what the audit needs is decoded, a little at a time."""

import io
from contextlib import ExitStack

import polars as pl
import pytest
from arro3.core import Table
from arro3.io import write_ipc_stream, write_parquet

from bop_audit.errors import AuditError
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.schemas.spec_checks import parse_spec
from bop_audit.tables.formats import arrow_stream, columnar
from bop_audit.tables.formats.detection import open_table
from bop_audit.tables.formats.workbook_archive import inspect_archive
from bop_audit.tables.shaping import shape_of
from tests.bop_audit.tables.tables import (
    HEADER,
    ROWS,
    as_csv,
    as_frame,
    as_workbook,
    in_groups,
    read,
    written,
)


def batch_heights(path):
    with ExitStack() as scratch:
        table = open_table(path, shape_of(parse_spec({"groups": ["g"]})), InputLimits(), scratch)
        return [batch.frame.lazy().collect().height for batch in table.batches()]


def test_long_values_in_parquet_are_refused_from_a_small_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(columnar, "_BATCH_BYTES", 50_000)
    file = io.BytesIO()
    write_parquet(as_frame(in_groups(*["x" * 10_000] * 100)), file, dictionary_enabled=False)
    with pytest.raises(AuditError) as refusal:
        read(tmp_path, file.getvalue())
    assert (refusal.value.code, refusal.value.faults[0].rows) == ("value_too_long", [1, 2, 3, 4, 5])
    assert max(batch_heights(tmp_path / "table")) < 10


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical])
def test_an_arrow_stream_is_read_in_batches(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(arrow_stream, "_PIECE_ROWS", 10)
    monkeypatch.setattr(columnar, "batch_rows", lambda shape: 20)
    parts = [in_groups(*[name] * 5) for name in "abbbcad"]
    tables = [Table.from_arrow(as_frame(rows).cast({"g": kind})) for rows in parts]
    expected = read(tmp_path, as_csv([row for rows in parts for row in rows])).cleaned.digest
    file = io.BytesIO()
    write_ipc_stream(Table.from_batches([table.to_batches()[0] for table in tables]), file)
    assert read(tmp_path, file.getvalue()).cleaned.digest == expected
    assert batch_heights(tmp_path / "table") == [10, 10, 10, 5]


@pytest.mark.parametrize("form", ["write_parquet", "write_ipc", "write_ipc_stream"])
def test_an_unused_column_is_not_decoded(tmp_path, form):
    frame = as_frame().insert_column(0, pl.Series("note", ["a note of some length"] * len(ROWS)))
    data = written(frame, form, compression="uncompressed")
    not_text = data.replace(b"some length", b"\xff" * 11)
    assert not_text != data
    assert read(tmp_path, not_text).tally.rows == len(ROWS)


def test_a_long_shared_text_is_shortened_before_each_cell_gets_a_copy(tmp_path):
    long, fits = "x" * 32_000, "&é" * 500
    data = as_workbook([[fits, *row[1:], long] for row in ROWS], [*HEADER, "note"])
    assert read(tmp_path, data).cleaned.groups == [(fits,)]
    content = inspect_archive(tmp_path / "table", InputLimits()).content
    assert pl.read_excel(content)["note"].str.len_chars().max() == 1001
    with pytest.raises(AuditError, match="`note` has a value that is longer than the limit"):
        read(tmp_path, data, groups=["note"])
