import gzip
import io
import json
import zipfile
from functools import partial

import polars as pl
import pytest

from bop_audit.errors import Invalid, TooLarge
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.tables.formats import text
from tests.bop_audit.tables.tables import (
    HEADER,
    MAIN_FORMATS,
    ROWS,
    WRITERS,
    as_columns,
    as_csv,
    as_lines,
    as_workbook,
    in_groups,
    outcomes,
    read,
    refused,
    result,
    send,
    written,
)

FIXES = "Parquet", "count", "bop-audit tally"
SMALL = InputLimits(max_upload_bytes=100_000, max_document_bytes=8000, max_groups=4, max_classes=3)
send_small, result_small = partial(send, limits=SMALL), partial(result, limits=SMALL)


def test_the_upload_limit_holds_once_decompressed():
    data = as_csv().ljust(100_000, b"\n")
    assert result_small(gzip.compress(data))["data"]["rows"] == 5
    refused(send_small(gzip.compress(data + b"\n")), "too_large", *FIXES, status=413)


def test_the_document_limit_spares_json_lines():
    data = json.dumps(as_columns()).encode().ljust(8000)
    assert result_small(data)["data"]["rows"] == 5
    refused(send_small(data + b" "), "too_large", *FIXES, status=413)
    assert result_small(as_lines(ROWS * 100))["data"]["rows"] == 500


def test_the_document_limit_holds_for_workbooks():
    assert result_small(as_workbook())["data"]["rows"] == 5
    refused(send_small(as_workbook(ROWS * 200)), "too_large", status=413)


def with_sheet(change):
    copy = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(as_workbook())) as book,
        zipfile.ZipFile(copy, "w", zipfile.ZIP_DEFLATED) as changed,
    ):
        for name in book.namelist():
            changed.writestr(name, change(book.read(name)) if "sheet1" in name else book.read(name))
    return copy.getvalue()


def test_a_small_workbook_that_would_fill_memory_is_refused():
    far = with_sheet(lambda xml: xml.replace(b'r="D6"', b'r="XFD1048576"'))
    refused(send_small(far), "too_large", "cells", status=413)
    refused(send_small(with_sheet(lambda xml: xml + b" " * 80_000)), "too_large", status=413)


@pytest.mark.parametrize("form", MAIN_FORMATS)
def test_the_group_limit_counts_cleaned_groups(form):
    rows = in_groups("a", " a", "b", "c", "Female", "female")
    assert result_small(WRITERS[form](rows, HEADER))["data"]["groups"] == 4
    reply = send_small(WRITERS[form](rows + in_groups("d"), HEADER))
    refused(reply, "too_many_groups", "`bins`", column="g")
    refused(send_small(WRITERS[form](rows, HEADER), spellings="exact"), "too_many_groups")


def test_the_class_limit():
    assert result_small(outcomes("abcA", "abca"))["data"]["rows"] == 4
    refused(send_small(outcomes("abcd", "abcd")), "too_many_classes", column="label")
    assert result(outcomes(range(1000), range(1000)))["data"]["rows"] == 1000
    refused(send(outcomes(range(1001), range(1001))), "too_many_classes", "1,000")


def test_the_attribute_limit():
    names = [f"a{at}" for at in range(33)]
    data = as_csv([[at] * 33 + [1, 0, 1] for at in range(5)], names + HEADER[1:])
    assert result(data, groups=names[:32])["data"]["groups"] == 5
    refused(send(data, groups=names), "too_many_attributes", "32")


@pytest.mark.parametrize("form", MAIN_FORMATS)
def test_the_value_limit_counts_characters(form):
    assert result(WRITERS[form](in_groups("é" * 1000), HEADER))["data"]["rows"] == 1
    reply = send(WRITERS[form](in_groups("a", "é" * 1001), HEADER))
    refused(reply, "value_too_long", column="g", rows=[2])


def test_the_row_limit():
    def lines(*counts):
        return as_csv([["F", 1, 0, 1, count] for count in counts], [*HEADER, "n"])

    spec = {"columns": {"count": "n"}}
    assert result(lines(2**53 - 1, 1), **spec)["data"]["rows"] == 2**53
    for counts in [(2**53, 1), (2**53 + 1,), (2**62,) * 4, ("1e30",), (f"{2**53 + 1}.0",)]:
        refused(send(lines(*counts), **spec), "too_many_rows")


def test_too_many_groups_are_refused_before_the_rest_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 50_000)
    data = as_csv(in_groups(*range(30_000))) + b"a ragged line\n"
    with pytest.raises(Invalid) as refusal:
        read(tmp_path, data, InputLimits(max_groups=100))
    assert refusal.value.code == "too_many_groups"


def test_no_temporary_file_outlives_a_call(tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    limits = InputLimits(temp_dir=scratch, max_upload_bytes=1000)
    assert read(tmp_path, gzip.compress(as_csv(encoding="utf-16")), limits).tally.rows == 5
    with pytest.raises(TooLarge):
        read(tmp_path, gzip.compress(as_csv(ROWS * 1000)), limits)
    with pytest.raises(Invalid):
        read(tmp_path, gzip.compress(as_csv([["F", 1]], encoding="utf-16")), limits)
    assert not list(scratch.iterdir())


@pytest.mark.full
def test_a_fault_on_the_last_of_ten_million_rows_is_named():
    good = as_csv() + as_csv().split(b"\n", 1)[1] * 1_999_999
    good = good.removesuffix(b"M,0,0,0\n")
    for last, code in [(b"M,0,0\n", "ragged_line"), (b"M,,0,0\n", "missing_values")]:
        refused(send(good + last), code, rows=[10_000_000])
    data = written(pl.read_csv(good + b"M,2,0,0\n"))
    refused(send(data), "class_mismatch", rows=[10_000_000])
