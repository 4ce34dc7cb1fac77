"""Small files that hold much: only what the audit needs is decoded, a little at a time."""

import io

import polars as pl
import pyarrow as pa
import pytest

from bop_audit.errors import AuditError
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.schemas.spec_checks import parse_spec
from bop_audit.tables.formats import columnar
from bop_audit.tables.formats.detection import open_file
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
    table = open_file(path, shape_of(parse_spec({"groups": ["g"]})), InputLimits())
    return [batch.frame.height for batch in table.batches()]


def test_long_values_in_parquet_are_refused_with_their_rows(tmp_path):
    with pytest.raises(AuditError) as refusal:
        read(tmp_path, written(as_frame(in_groups(*["x" * 10_000] * 100))))
    assert (refusal.value.code, refusal.value.faults[0].rows) == ("value_too_long", [1, 2, 3, 4, 5])


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical])
def test_an_arrow_stream_is_read_in_batches(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(columnar, "batch_rows", lambda shape: 20)
    parts = [in_groups(*[name] * 5) for name in "abbbcad"]
    tables = [as_frame(rows).cast({"g": kind}).to_arrow() for rows in parts]
    expected = read(tmp_path, as_csv([row for rows in parts for row in rows])).cleaned.digest
    file = io.BytesIO()
    with pa.ipc.new_stream(file, tables[0].schema) as stream:
        stream.write_table(pa.concat_tables(tables))
    assert read(tmp_path, file.getvalue()).cleaned.digest == expected
    assert batch_heights(tmp_path / "table") == [10, 10, 10, 5]


@pytest.mark.parametrize("form", ["write_parquet", "write_ipc", "write_ipc_stream"])
def test_an_unused_column_is_not_decoded(tmp_path, form):
    frame = as_frame().insert_column(0, pl.Series("note", ["a note of some length"] * len(ROWS)))
    data = written(frame, form, compression="uncompressed")
    not_text = data.replace(b"some length", b"\xff" * 11)
    assert not_text != data
    assert read(tmp_path, not_text).tally.rows == len(ROWS)


def test_a_long_shared_text_matters_only_in_a_used_column(tmp_path):
    long, fits = "x" * 32_000, "&é" * 500
    data = as_workbook([[fits, *row[1:], long] for row in ROWS], [*HEADER, "note"])
    assert read(tmp_path, data).cleaned.groups == [(fits,)]
    with pytest.raises(AuditError, match="`note` has a value that is longer than the limit"):
        read(tmp_path, data, groups=["note"])
