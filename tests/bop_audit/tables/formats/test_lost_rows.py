"""Files in which rows could vanish, or be diluted, without a word."""

import io
from datetime import datetime

import polars as pl
import pytest
import xlsxwriter

from bop_audit.tables.formats import text
from tests.bop_audit.tables.tables import (
    CLEAN,
    HEADER,
    ROWS,
    WRITERS,
    as_csv,
    as_frame,
    counted,
    refused,
    result,
    send,
    warnings,
    written,
)


@pytest.mark.parametrize("block", [60, 2**20])
@pytest.mark.parametrize("quotes", [('"urgent', "5'11\""), ('"', '"')])
def test_stray_quotes_do_not_swallow_the_rows_between_them(monkeypatch, quotes, block):
    monkeypatch.setattr(text, "BLOCK_BYTES", block)
    notes = ["-", quotes[0], *"-" * 7, quotes[1]]
    lines = [[*HEADER, "note"], *([*row, note] for row, note in zip(ROWS * 2, notes, strict=True))]
    unquoted = "".join("\t".join(map(str, line)) + "\n" for line in lines)
    refused(send(unquoted.encode()), "bad_quotes", rows=[2])


def test_a_properly_quoted_note_may_hold_what_looks_like_a_row():
    notes = ["x\nF,1,0,1,y", "one, two", "", "", ""]
    table = as_csv([[*row, note] for row, note in zip(ROWS, notes, strict=True)], [*HEADER, "note"])
    assert counted(result(table)) == CLEAN


def test_joined_quoted_files_with_byte_order_marks_are_read_whole():
    part = as_csv(encoding="utf-8-sig", quoting=1)
    assert result(part + part)["data"]["rows"] == 2 * len(ROWS)


@pytest.mark.parametrize("form", ["parquet", "arrow", "arrow stream"])
def test_joined_binary_files_are_not_read_in_part(form):
    first, second = (WRITERS[form](rows, HEADER) for rows in (ROWS, ROWS[::-1]))
    refused(send(first + second), "joined_files")


@pytest.mark.parametrize("mark", ["None", ".", "?", "---", "NaT", "#VALUE!", "-99"])
def test_unscored_rows_are_not_counted_as_rightly_predicted(mark):
    rows = [*ROWS, ["F", mark, mark, mark]]
    refused(send(rows), "class_mismatch", column="label", rows=[6])
    assert result(rows, classes=[0, 1, mark])["data"]["rows"] == 6


@pytest.mark.parametrize("classes", [["none", "mild", "severe"], ["+", "-"], ["-1", "0", "1"]])
def test_real_classes_may_look_like_placeholders(classes):
    found = result([["F", name, name, name] for name in classes])
    assert sorted(found["data"]["classes"]) == sorted(classes)


def workbook(change, sheet_count=1):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        sheets = [book.add_worksheet() for _ in range(sheet_count)]
        for at, row in enumerate([HEADER, *ROWS]):
            for sheet in sheets:
                sheet.write_row(at, 0, row)
        change(*sheets)
    return file.getvalue()


def test_a_hidden_sheet_is_not_audited_in_place_of_the_visible_one():
    refused(send(workbook(lambda old, new: (new.activate(), old.hide()), 2)), "hidden_sheet")


@pytest.mark.parametrize("cached", [0, ""])
def test_formulas_that_were_never_computed_do_not_make_one_group(cached):
    def in_column(column):
        return workbook(
            lambda sheet: [
                sheet.write_formula(at, column, "=G1", None, cached) for at in range(1, 6)
            ]
        )

    refused(send(in_column(0)), "uncomputed_formulas", column="g")
    assert counted(result(in_column(5))) == CLEAN


def test_an_odd_time_zone_in_an_unused_column_does_no_harm():
    seen = pl.lit(datetime.fromisoformat("2026-01-01")).dt.replace_time_zone("Poland")
    table = written(as_frame().with_columns(seen=seen), "write_ipc")
    assert counted(result(table.replace(b"Poland", b"+05:30"))) == CLEAN


@pytest.mark.parametrize("name", ["COUNT(*)", "count_star()", "Freq", "size", "len"])
def test_the_usual_names_of_a_count_get_a_warning(name):
    table = as_csv([[*row, 7] for row in ROWS], [*HEADER, name])
    assert name in warnings(result(table))["unused_count_column"]
