"""Tables as R, pandas and spreadsheets lay them out, and refusals that name the mistake."""

import csv
import io
import json

import pandas as pd
import pytest
import xlsxwriter

import bop_audit
from bop_audit.errors import AuditError
from bop_audit.tables.formats import text
from tests.bop_audit.tables.tables import (
    HEADER,
    QUICK,
    ROWS,
    WRITERS,
    as_columns,
    as_csv,
    as_records,
    as_workbook,
    flat,
    in_groups,
    read,
)

FRAME = pd.DataFrame(as_columns())
SPLIT = {"columns": HEADER, "data": ROWS}
TWICE = [[*row, row[-1]] for row in ROWS], [*HEADER, HEADER[-1]]


def by_r(separator, rows=ROWS, names="12345"):
    named = [[name, *row] for name, row in zip(names, rows, strict=True)] if names else rows
    return as_csv(named, delimiter=separator, quoting=csv.QUOTE_NONNUMERIC)


def refusal(folder, data, **spec):
    with pytest.raises(AuditError) as raised:
        read(folder, data, **spec)
    return raised.value


SAME_TABLE = {
    "row names": by_r("\t"),
    "row names and spaces": by_r(" "),
    "row names in two parts": by_r(",", ROWS[:2], "12") + by_r(",", ROWS[2:], "345"),
    "spaces": by_r(" ", names=None),
    "aligned by spaces": "".join(
        f"{a:>3} {b:>6} {c:>8} {d:>13}\n" for a, b, c, d in [HEADER, *ROWS]
    ).encode(),
    "a title that names the columns": b"g label generic personalized\n" + as_csv(),
    "split": FRAME.to_json(orient="split").encode(),
    "split without an index": json.dumps(SPLIT, indent=1).encode(),
    "table": FRAME.to_json(orient="table").encode(),
    "mlflow's split": json.dumps({"dataframe_split": SPLIT}).encode(),
    "mlflow's records": json.dumps({"dataframe_records": as_records()}).encode(),
    "columns called data": json.dumps({**as_columns(), "columns": ROWS, "data": ROWS}).encode(),
    "equal copies": as_csv(*TWICE),
    "equal copies in a workbook": as_workbook(*TWICE),
    "equal copies in split": json.dumps({"data": TWICE[0], "columns": TWICE[1]}).encode(),
    "equal copies in parquet": WRITERS["parquet"](
        TWICE[0], [*HEADER[:3], "Personalized", "PERSONALIZED"]
    ),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_another_layout_gives_the_clean_result(tmp_path, form):
    assert (
        read(tmp_path, SAME_TABLE[form]).cleaned.digest == read(tmp_path, as_csv()).cleaned.digest
    )


def test_a_data_frame_may_have_equal_copies_of_a_column():
    frame = pd.DataFrame(TWICE[0], columns=TWICE[1])
    assert bop_audit.audit(frame, groups=["g"], **QUICK).data.rows == len(ROWS)
    frame.iloc[2, 4] = 0
    with pytest.raises(AuditError, match=r"copies differ.* row 3\."):
        bop_audit.audit(frame, groups=["g"])


def test_copies_are_compared_to_the_last_row(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 200)
    error = refusal(tmp_path, as_csv([*TWICE[0] * 20, ["F", 1, 0, 1, ""]], TWICE[1]))
    assert (error.code, error.faults[0].rows) == ("duplicate_column", [101])


@pytest.mark.parametrize(
    "data",
    [
        as_csv([[at, *row] for at, row in enumerate(ROWS)]),
        by_r(",", [[*row[1:], ""] for row in ROWS], "abcde"),
        by_r(",", [[*row[1:], 1] for row in ROWS], "FFFMM"),
    ],
    ids=["no quotes", "a separator ends each row", "a name is left out"],
)
def test_a_spare_field_is_not_taken_for_row_names(tmp_path, data):
    error = refusal(tmp_path, data)
    assert error.code == "ragged_line"
    assert "row.names = FALSE" in error.detail


def test_two_spaces_are_not_taken_for_an_empty_value(tmp_path):
    error = refusal(tmp_path, by_r(" ", names=None) + b'"F" 1  1\n', on_missing="drop")
    assert (error.code, error.faults[0].rows) == ("ragged_line", [6])


def test_a_short_row_in_the_split_layout_is_refused(tmp_path):
    error = refusal(tmp_path, json.dumps({**SPLIT, "data": [*ROWS, ["F", 1, 1]]}).encode())
    assert (error.code, error.faults[0].rows) == ("ragged_line", [6])


@pytest.mark.parametrize("form", ["csv", "xlsx"])
@pytest.mark.parametrize("rows", [ROWS, [["F", "cat", "dog", "cat"], ["M", "cat", "dog", "cat"]]])
def test_a_table_without_a_header_is_told_so(tmp_path, form, rows):
    error = refusal(tmp_path, WRITERS[form](rows[1:], rows[0]))
    assert error.detail.startswith("The header is missing")


def test_a_header_with_other_names_is_not_called_missing(tmp_path):
    error = refusal(tmp_path, as_csv(header=["a", "b", "c", "2024"]))
    assert error.detail.startswith("The column `g` is missing.")


@pytest.mark.parametrize(
    ("header", "hint"),
    [
        (["age", "label", "generic", "personalized"], "`sex` is missing. "),
        (["Gender", "label", "generic", "personalized"], "nearest is `Gender`"),
        (["sex", "y_true", "generic", "personalized"], "nearest is `y_true`"),
        (["sex", "label", "generic.score", "personalized"], "nearest is `generic.score`"),
        (["sex", "label", "generic", "personalised"], "nearest is `personalised`"),
    ],
)
def test_only_a_like_name_is_offered_for_a_missing_one(tmp_path, header, hint):
    assert hint in refusal(tmp_path, as_csv(header=header), groups=["sex"]).detail


@pytest.mark.parametrize("first", [True, False])
def test_a_header_over_the_limit_is_told_the_limit(tmp_path, first):
    others = [f"{at:0>999}" for at in range(1100)]
    header = [*HEADER, *others] if first else [*others, *HEADER]
    error = refusal(tmp_path, as_csv([[1] * len(header)], header))
    assert error.code == "header_too_long"
    assert "1,048,576 bytes" in error.detail


@pytest.mark.parametrize("form", ["csv", "windows", "xlsx", "json columns"])
@pytest.mark.parametrize(
    "last",
    [["Total", 3, 2, 2], ["Grand Total:", 2, 2, 2], ["Average", 0.6, 0.4, 0.4], [None, 3, 2, 2]],
)
@pytest.mark.parametrize("metric", ["error", "squared_error"])
def test_a_last_row_of_totals_is_refused(tmp_path, form, last, metric):
    error = refusal(tmp_path, WRITERS[form]([*ROWS, last], HEADER), metric=metric)
    assert (error.code, error.faults[0].rows) == ("totals_row", [6])


@pytest.mark.parametrize(
    "last",
    [in_groups("Total"), [["Total", 7, 8, 9], ["Total", 4, 5, 6]], [[None, 3, 2, 5]]],
    ids=["an ordinary row", "a group of two", "no sums"],
)
def test_a_last_row_that_is_a_person_is_read(tmp_path, last):
    tally = read(tmp_path, as_csv([*ROWS, *last]), metric="squared_error").tally
    assert tally.rows == len(ROWS) + len(last)


@pytest.mark.parametrize("mark", [r"\N", r"\\N"])
@pytest.mark.parametrize("metric", ["error", "brier"])
def test_a_databases_null_is_a_missing_value(tmp_path, mark, metric):
    marked, empty = (
        read(tmp_path, as_csv([*ROWS, ["F", 1, value, 1]]), metric=metric, on_missing="drop")
        for value in (mark, "")
    )
    assert marked.cleaned.digest == empty.cleaned.digest


def workbook_of(**sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for at, row in enumerate(rows):
                sheet.write_row(at, 0, row)
    return file.getvalue()


def test_the_one_sheet_that_has_the_columns_is_read(tmp_path):
    codebook = [["Column", "Meaning"], *([name, "as usual"] for name in HEADER)]
    data = workbook_of(Empty=[], Codebook=codebook, Rows=[["Pilot"], HEADER, *ROWS], Sum=[["g"]])
    found = read(tmp_path, data)
    assert found.cleaned.digest == read(tmp_path, as_csv()).cleaned.digest
    assert [notice.detail for notice in found.tally.notices] == ["Only the sheet `Rows` was read."]


def test_several_sheets_with_the_columns_are_named(tmp_path):
    data = workbook_of(Train=[HEADER, *ROWS], About=[["Pilot"]], Test=[HEADER, *ROWS[:2]])
    with pytest.raises(AuditError, match="The sheets `Train`, `Test` each have the columns"):
        read(tmp_path, data)


def test_a_column_that_no_sheet_has_is_missed_in_the_closest(tmp_path):
    data = workbook_of(About=[["Pilot"]], Rows=[["g", "lable", *HEADER[2:]], *ROWS])
    with pytest.raises(AuditError, match=r"`About`, `Rows`.* In `Rows`.*nearest is `lable`"):
        read(tmp_path, data)


@pytest.mark.parametrize("form", WRITERS)
def test_the_zero_of_a_sas_transport_file_is_zero_in_any_column(tmp_path, form):
    def tally(zero):
        rows = [[*row, weight] for row in in_groups(0, 1) + ROWS[1:2] for weight in (0, 2)]
        rows = [[zero if v in (0, "F") else float(v) for v in row] for row in rows]
        data = WRITERS[form](rows, [*HEADER, "w"])
        return flat(read(tmp_path, data, columns={"weight": "w"}).cleaned)

    assert tally(16.0**-65) == tally(0.0)


@pytest.mark.parametrize(
    "lines",
    [
        "id,g\n1,F\n2,\n3,M\n",
        "id,g\n1,F\n\n2,\n,\n3,M\n\n",
        "g\nF\n\nM\n",  # as Polars writes a missing value
        'g\r\nF\r\n""\r\nM\r\n',  # as pandas does
    ],
)
def test_a_rollout_of_one_attribute_assigns_each_row_of_a_csv(tmp_path, lines):
    rows = [*in_groups("F") * 200, *[["M", 1, 1, 0]] * 20, *[["F", 0, 0, 0]] * 200]
    rollout = bop_audit.audit(
        as_columns(rows), groups=["g"], fallback_groups=[{"g": "M"}]
    ).rollout()
    (tmp_path / "people.csv").write_bytes(lines.encode())
    assert rollout.assign(tmp_path / "people.csv").to_list() == ["personalized", *["generic"] * 2]
