"""Columns of rare types, and Parquet's checksums."""

import io
import zipfile
from datetime import datetime
from decimal import Decimal
from uuid import UUID

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import parquet

import bop_audit
from bop_audit.errors import AuditError
from tests.bop_audit.tables.tables import (
    HEADER,
    QUICK,
    ROWS,
    as_columns,
    as_csv,
    as_frame,
    as_workbook,
    in_groups,
    read,
    written,
)

FORMS = ["write_parquet", "write_ipc", "write_ipc_stream"]


def by_pyarrow(table, form, **options):
    file = io.BytesIO()
    if form == "write_parquet":
        parquet.write_table(table, file, **options)
    else:
        new = pa.ipc.new_file if form == "write_ipc" else pa.ipc.new_stream
        with new(file, table.schema) as writer:
            writer.write_table(table, max_chunksize=2)
    return file.getvalue()


def names_in(folder, data):
    return [name for (name,) in read(folder, data).cleaned.groups]


def is_clean(folder, data):
    return read(folder, data).cleaned.digest == read(folder, as_csv()).cleaned.digest


@pytest.mark.parametrize("form", FORMS)
def test_an_unused_column_that_polars_cannot_open_does_not_matter(tmp_path, capfd, form):
    seen = pa.array([1] * len(ROWS), pa.timestamp("ms", tz="+05:30"))
    table = pa.table(as_columns()).append_column("seen", seen)
    assert is_clean(tmp_path, by_pyarrow(table, form))
    assert not capfd.readouterr().err


@pytest.mark.parametrize("form", FORMS)
def test_a_type_that_only_polars_writes_is_refused_by_name(tmp_path, form):
    with pytest.raises(AuditError, match="Int128"):
        read(tmp_path, written(as_frame().cast({"label": pl.Int128}), form))


@pytest.mark.parametrize("form", FORMS)
def test_wide_decimals_are_read_as_groups(tmp_path, form):
    groups = pa.array([Decimal("1.50"), Decimal(10**40)], pa.decimal256(50, 2))
    table = pa.table(as_columns(in_groups(1, 2))).set_column(0, "g", groups)
    assert names_in(tmp_path, by_pyarrow(table, form)) == ["1.5", "1" + "0" * 40]


def with_error_cell(column, error):
    """A workbook whose first data row has this error value in a column."""
    rows = [[*row, 0] for row in ROWS]
    rows[0][column] = 777
    file = io.BytesIO()
    source = zipfile.ZipFile(io.BytesIO(as_workbook(rows, [*HEADER, "note"])))
    with source, zipfile.ZipFile(file, "w") as copy:
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(b"><v>777<", b' t="e"><v>%b<' % error))
    return file.getvalue()


@pytest.mark.parametrize("error", [b"#N/A", b"#VALUE!", b"#REF!", b"#DIV/0!"])
def test_an_error_in_a_cell_is_a_missing_value(tmp_path, error):
    assert is_clean(tmp_path, with_error_cell(4, error))
    with pytest.raises(AuditError, match=r"`label` has no value.* row 1\."):
        read(tmp_path, with_error_cell(1, error))


@pytest.mark.parametrize("error", [b"#SPILL!", b"#CALC!", b"#GETTING_DATA"])
def test_an_error_that_the_library_cannot_read_is_refused_with_the_fix(tmp_path, error):
    with pytest.raises(AuditError, match=r"A cell holds an error.*Clear it"):
        read(tmp_path, with_error_cell(4, error))


def rare_columns():
    return {
        "runs": pa.RunEndEncodedArray.from_arrays([3, 5], ["F", "M"]),
        "views": pa.array([[1]] * 5, pa.list_view(pa.int32())),
        "nested views": pa.array([{"a": [1]}] * 5, pa.struct({"a": pa.list_view(pa.int32())})),
        "interval": pa.array([(1, 2, 3)] * 5, pa.month_day_nano_interval()),
        "union": pa.UnionArray.from_sparse(pa.array([0] * 5, pa.int8()), [pa.array(range(5))]),
        "wide": pa.array([Decimal(1)] * 5, pa.decimal256(50, 2)),
    }


def test_no_unused_column_matters(tmp_path):
    for name, column in rare_columns().items():
        table = pa.table({name: column, **as_columns()})
        for form in FORMS[name in ("runs", "interval", "union") :]:  # Parquet has no such types
            assert is_clean(tmp_path, by_pyarrow(table, form)), (name, form)
        for source in table, table.to_reader():
            assert bop_audit.audit(source, groups=["g"], **QUICK).data.rows == len(ROWS)


@pytest.mark.parametrize("form", FORMS[1:])
def test_a_used_column_is_read_or_named_with_its_type(tmp_path, form):
    def with_groups(column):
        return by_pyarrow(pa.table({**as_columns(), "g": column}), form)

    assert is_clean(tmp_path, with_groups(rare_columns()["runs"]))
    with pytest.raises(AuditError, match=r"`g` has the type `month_day_nano_interval`"):
        read(tmp_path, with_groups(rare_columns()["interval"]))
    hours = pa.array(pd.period_range("2024", periods=5, freq="h").array)
    with pytest.raises(AuditError, match=r"`g` has the type `pandas\.period h`"):
        read(tmp_path, with_groups(hours))


@pytest.mark.parametrize("form", FORMS)
def test_typed_groups_have_the_names_that_they_have_in_csv(tmp_path, form):
    columns = [
        *(pd.period_range("1969-12-31", periods=2, freq=f) for f in ("D", "M", "Q", "Q-MAR", "Y")),
        pd.IntervalIndex.from_breaks([0, 40, 99], closed="left"),
        pd.to_datetime([datetime.fromisoformat(f"2024-01-0{day} 12:00+05:30") for day in "12"]),
        pd.Categorical([7, None]),
        [UUID(int=2**127 + at) for at in range(2)],
    ]
    if form != "write_parquet":  # which holds no categories of intervals
        columns += [
            pd.cut([1, 50], [0, 40, 99]),
            pd.qcut([1, 50], 2),
            pd.cut([1, 500], [0, 0.5, 9]),
        ]
    for column in columns:
        frame = pd.DataFrame({**as_columns(in_groups(1, 2)), "g": column})
        expected = names_in(tmp_path, frame.to_csv().encode())
        assert names_in(tmp_path, by_pyarrow(pa.table(frame), form)) == expected
        found = bop_audit.audit(frame, groups=["g"], **QUICK).groups
        assert {group.group["g"] for group in found} == set(expected)


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("dictionary", [True, False])
def test_a_page_that_does_not_match_its_checksum_is_refused(tmp_path, version, dictionary):
    rows = [[f"group {at:03}", 1, 0, 1, f"note {at:03}"] for at in range(300)]
    data = by_pyarrow(
        pa.table(as_columns(rows, [*HEADER, "note"])),
        "write_parquet",
        write_page_checksum=True,
        compression="none",
        use_dictionary=dictionary,
        data_page_version=version,
        row_group_size=100,
        write_batch_size=10,
        data_page_size=1,
    )
    assert read(tmp_path, data.replace(b"note 255", b"note 254")).tally.rows == 300
    with pytest.raises(AuditError, match="`g` does not match its checksum"):
        read(tmp_path, data.replace(b"group 255", b"group 254"))
