import csv
import gzip
import io
import json
from decimal import Decimal

import polars as pl
import pytest
import xlsxwriter

from tests.bop_audit.tables.tables import (
    CLEAN,
    HEADER,
    MAIN_FORMATS,
    ROWS,
    WRITERS,
    as_columns,
    as_csv,
    as_frame,
    as_lines,
    as_records,
    as_workbook,
    audit,
    counted,
    in_groups,
    outcomes,
    refused,
    result,
    send,
    sizes,
    warnings,
    written,
)

PLAIN = as_csv()
TOP, BODY = PLAIN.split(b"\n", 1)


@pytest.mark.parametrize(
    ("writer", "detected"),
    [
        ("csv", {"format": "csv", "separator": ",", "encoding": "utf-8", "compression": None}),
        ("tsv", {"format": "csv", "separator": "\t"}),
        ("bar", {"separator": "|"}),
        ("utf-16", {"encoding": "utf-16"}),
        ("windows", {"separator": ";", "encoding": "windows-1252"}),
        ("gzip", {"compression": "gzip", "encoding": "utf-8"}),
        ("json columns", {"format": "json", "encoding": "utf-8"}),
        ("json records", {"format": "json"}),
        ("json lines", {"format": "jsonl", "encoding": "utf-8"}),
        ("parquet", {"format": "parquet", "separator": None}),
        ("arrow", {"format": "arrow"}),
        ("arrow stream", {"format": "arrow"}),
        ("xlsx", {"format": "xlsx", "positive_label": "1"}),
    ],
)
def test_each_format_is_read_and_named(writer, detected):
    rows = [["é" if row[0] == "M" else row[0], *row[1:]] for row in ROWS]
    found = audit(WRITERS[writer](rows, HEADER))
    assert counted(found["result"]) == {"F": CLEAN["F"], "é": CLEAN["M"]}
    assert found["input"].items() >= detected.items()


SAME_TABLE = {
    "title": b'Audit of "g, 2026\nlabel: income\n\n' + PLAIN,
    "padded title": b"Report,,,\n,,,\n" + PLAIN,
    "bracketed title": b"[Report]\n" + PLAIN,
    "descriptions above": b"Sex,Outcome,Old model,New model\n" + PLAIN,
    "sep line": b"sep=;\r\n" + PLAIN.replace(b",", b";"),
    "empty lines": b"\n" + PLAIN.replace(b"\n", b"\n\n  \n"),
    "only separators": PLAIN + b",,,\n",
    "only quotes and spaces": PLAIN + b'"", ,"", \n',
    "index column": as_csv([[at, *row] for at, row in enumerate(ROWS)], ["", *HEADER]),
    "trailing separators": PLAIN.replace(b"\n", b",,\n"),
    "repeated header": as_csv(ROWS[:2]) + as_csv(ROWS[2:]),
    "repeated header and mark": as_csv(ROWS[:2]) + as_csv(ROWS[2:], encoding="utf-8-sig"),
    "repeated header in capitals": as_csv(ROWS[:2]) + as_csv(ROWS[2:], map(str.upper, HEADER)),
    "no last line end": PLAIN.rstrip(),
    "mixed line ends": PLAIN.replace(b"\n", b"\r", 2).replace(b"\n", b"\r\n", 2),
    "doubled carriage returns": PLAIN.replace(b"\n", b"\r\r\n"),
    "in a Markdown block": b"```csv\n" + PLAIN + b"```\n",
    "end-of-file mark": PLAIN + b"\x1a",
    "spaces after separators": as_csv(quoting=csv.QUOTE_ALL).replace(b",", b", "),
    "names in other case": as_csv(header=[" G", "LABEL ", "Generic", "personalized"]),
    "exact name first": as_csv([["x", *row] for row in ROWS], ["G", *HEADER]),
    "unused column twice": as_csv([[*row, 1, 2] for row in ROWS], [*HEADER, "x", "x"]),
    "line break in a name": as_csv([[*row, ""] for row in ROWS], [*HEADER, "a\nb"]),
    "long unused text": as_csv([[*row, "x\n" * 70_000] for row in ROWS], [*HEADER, "x"]) + b"\n",
    "utf-16 big-endian": b"\xfe\xff" + as_csv(encoding="utf-16-be"),
    "utf-16 with no mark": as_csv(encoding="utf-16-le"),
    "utf-32": as_csv(encoding="utf-32"),
    "gzipped json": gzip.compress(json.dumps(as_records()).encode()),
    "gzipped json lines": gzip.compress(as_lines()),
    "gzip in two members": gzip.compress(PLAIN[:30]) + gzip.compress(PLAIN[30:]),
    "json in utf-16": json.dumps(as_columns()).encode("utf-16"),
    "json lines with gaps": b"\xef\xbb\xbf" + as_lines().replace(b"\n", b"\r\n\r\n"),
    "json by pandas": json.dumps({k: dict(enumerate(v)) for k, v in as_columns().items()}).encode(),
    "json with unused objects": json.dumps([{**r, "x": {"a": [1]}} for r in as_records()]).encode(),
    "untidy workbook": as_workbook([*ROWS[:2], [], HEADER, *ROWS[2:]], above=[["Report"], []]),
}


@pytest.mark.parametrize("form", SAME_TABLE)
def test_an_untidy_file_gives_the_clean_result(form):
    assert result(SAME_TABLE[form]) == result(PLAIN)


@pytest.mark.parametrize("value", ["a,b", "a\nb", "a\r\nb", 'say "a"', "a;b|c\td", "x^"])
def test_quoted_values_keep_their_separators_and_line_breaks(value):
    assert sizes(result(in_groups(value, value, "z"))) == {value: 2, "z": 1}


def test_stray_quotes_do_not_join_lines():
    data = TOP + b'\n5" a,1,0,1\nb,1,0,1\nc 6",1,0,1\n'
    assert sizes(result(data)) == {'5" a': 1, "b": 1, 'c 6"': 1}


@pytest.mark.parametrize("form", [*MAIN_FORMATS, "json lines", "xlsx"])
@pytest.mark.parametrize("name", ["count", "len", "*", "^a.*$", "a.b", "y_true", "größe", "PAR1"])
def test_any_column_name_works(form, name):
    data = WRITERS[form]([[*row, "x"] for row in ROWS], [name, *HEADER[1:], "ab"])
    found = result(data, groups=[name])
    assert counted(found) == CLEAN
    assert "unused_count_column" not in warnings(found)


def test_typed_parquet_columns_are_read():
    frame = as_frame([*ROWS, [None, 1, 1, 1]]).cast(
        {"g": pl.Categorical, "label": pl.Boolean, "generic": pl.Decimal(5, 2)}
    )
    assert counted(result(written(frame))) == {**CLEAN, None: (1, 0, 0)}


@pytest.mark.parametrize("scores", [pl.Float32, pl.Float64, pl.Decimal(9, 7)])
def test_a_typed_score_equal_to_the_threshold_counts_as_equal(scores):
    frame = as_frame(outcomes([1, 0], ["0.7", "0.6999999"]))
    frame = frame.cast({"generic": scores, "personalized": scores})
    assert result(written(frame), threshold=0.7)["groups"][0]["generic_risk"] == 0


def test_decimals_as_groups_lose_only_their_padding():
    frame = as_frame(in_groups(Decimal("10.00"), Decimal("1.50"), Decimal("100.05")))
    assert sizes(result(written(frame))) == {"10": 1, "1.5": 1, "100.05": 1}


def test_a_workbook_keeps_all_digits_and_its_text():
    rows = [["01", 0, 0.7999999999999, 1e-12], [1, 1, 0.8, 0.8], ["NA", True, 1, 1]]
    found = result(as_workbook(rows, sheets=2), threshold=0.8)
    assert counted(found) == {"01": (1, 0, 0), "1": (1, 0, 0), "NA": (1, 0, 0)}
    assert "Sheet1" in warnings(found)["first_sheet_only"]


def test_merged_cells_do_not_pass_for_the_null_group():
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for at, row in enumerate([HEADER, *ROWS]):
            sheet.write_row(at, 0, row)
        sheet.merge_range("A2:A4", "F", book.add_format())
    refused(send(file.getvalue()), "merged_cells", column="g", rows=[2, 3])


def test_decimal_commas_are_read():
    data = as_csv(outcomes(["1,0", "0,0"], ["0,75", "1,5e-1"]), delimiter=";")
    found = audit(data, threshold=0.5)
    assert found["input"]["decimal"] == ","
    assert found["result"]["groups"][0]["generic_risk"] == 0


@pytest.mark.parametrize(
    ("separator", "values", "rows"),
    [
        (",", ["950", "1,234"], [2]),
        ("\t", ["1,234", "5"], [1]),
        (";", ["950", "1.234"], [2]),
        (";", ["0,5", "1.5"], [1, 2]),
    ],
)
def test_a_mark_that_may_separate_thousands_is_refused(separator, values, rows):
    data = as_csv(in_groups(*values), delimiter=separator)
    reply = send(data, groups=[{"column": "g", "bins": [100]}])
    refused(reply, "ambiguous_number", "thousands", column="g", rows=rows)


def test_one_plain_decimal_settles_the_mark():
    data = as_csv(in_groups("1,234", "0,5"), delimiter="\t")
    assert sizes(result(data, groups=[{"column": "g", "bins": [100]}])) == {"<100": 2}


@pytest.mark.parametrize("form", [*MAIN_FORMATS, "json records", "json lines", "xlsx"])
def test_a_missing_column_is_refused_with_the_nearest(form):
    reply = send(WRITERS[form](ROWS, ["g", "lable", *HEADER[2:]]))
    refused(reply, "missing_column", "nearest is `lable`", "`personalized`", column="label")


@pytest.mark.parametrize("names", [["g", "g"], ["G", "g "]])
def test_a_named_column_whose_copies_differ_is_refused(names):
    data = as_csv([["F", *row] for row in ROWS], [*names, *HEADER[1:]])
    refused(send(data), "duplicate_column", "copies differ", column="g", rows=[4, 5])


@pytest.mark.parametrize(
    "columns", [{"generic": "label"}, {"label": "G"}, {"count": "label"}, {"subject": "g"}]
)
def test_one_column_in_two_roles_is_refused(columns):
    refused(send(PLAIN, columns=columns), "column_in_two_roles")


def test_both_models_may_share_a_column():
    found = result(PLAIN, columns={"generic": "personalized"})
    assert counted(found) == {"F": (3, 0, 0), "M": (2, 0, 0)}


@pytest.mark.parametrize(
    ("lines", "row"),
    [
        (b"F,1,0\n", 6),
        (b"F,1,0,1,1\n", 6),
        (b"F,1,0,1,\n", 6),
        (b"F,1,0\nF,1,0,1,1\n", 6),
        (b'F,"1,0",1\n', 6),
        (b"\n" + TOP + b"\nF,1,0,1\nTotal: 6", 7),
    ],
)
def test_a_line_with_too_few_or_many_fields_is_refused(lines, row):
    refused(send(PLAIN + lines), "ragged_line", "header has 4", rows=[row])


def test_a_short_line_is_refused_though_only_an_unused_field_is_lost():
    data = as_csv([[*row, "x"] for row in ROWS], [*HEADER, "x"]) + b"F,1,0,1\n"
    refused(send(data), "ragged_line", rows=[6])


BROKEN = {
    "unclosed quote": (PLAIN + b'"F,1,0,1\nM,1,0,1\n', "bad_quotes"),
    "header moved down": (BODY + TOP + b"\n" + BODY, "rows_above_header"),
    "parts in other orders": (PLAIN + b"g,label,personalized,generic\n", "columns_reordered"),
    "two encodings": (PLAIN + b"\xc3\xa9,1,0,1\n\xe9,1,0,1\n", "invalid_encoding"),
    "false mark": (b"\xef\xbb\xbf" + PLAIN + b"\xe9,1,0,1\n", "invalid_encoding"),
    "half of utf-16": (as_csv(encoding="utf-16")[:-1], "invalid_encoding"),
    "empty": (b"", "no_rows"),
    "header alone": (TOP, "no_rows"),
    "header and blanks": (TOP + b"\n,,,\n\n", "no_rows"),
    "empty list": (b"[]", "no_rows"),
    "empty columns": (json.dumps(as_columns([])).encode(), "no_rows"),
    "empty parquet": (written(as_frame().clear()), "no_rows"),
    "empty workbook": (as_workbook([], []), "no_rows"),
    "unequal columns": (json.dumps({**as_columns(), "label": [1]}).encode(), "unequal_columns"),
    "repeated column key": (b'{"g": [],' + json.dumps(as_columns()).encode()[1:], "duplicate_key"),
    "repeated record key": (as_lines().replace(b'{"g"', b'{"\\u0067": 1, "g"'), "duplicate_key"),
    "respelled key": (
        as_lines(ROWS * 9000) + as_lines().replace(b'"g"', b'"G"'),
        "duplicate_column",
    ),
    "list of lists": (json.dumps(ROWS).encode(), "invalid_table"),
    "scalar column": (json.dumps({**as_columns(), "label": 1}).encode(), "invalid_table"),
    "nested json": (as_lines(in_groups("a", ["b"])), "nested_value"),
    "nested parquet": (written(as_frame(in_groups(["a"], ["b"]))), "nested_value"),
    "huge number": (as_lines().replace(b": 1,", b": 1e999,"), "corrupt_file"),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_table_is_refused(fault):
    data, code = BROKEN[fault]
    refused(send(data), code)


@pytest.mark.parametrize(
    "form",
    [
        "gzip",
        "json columns",
        "json records",
        "json lines",
        "parquet",
        "arrow",
        "arrow stream",
        "xlsx",
    ],
)
def test_a_truncated_file_is_refused(form):
    refused(send(WRITERS[form](ROWS, HEADER)[:-12]), "corrupt_file")


def test_an_arrow_stream_without_its_end_mark_is_refused():
    refused(send(WRITERS["arrow stream"](ROWS, HEADER)[:-8]), "corrupt_file")


@pytest.mark.parametrize(
    "data", [b"%PDF-1.7 a,b", b"\xd0\xcf\x11\xe0\xa1", bytes(range(256)) * 9, b"hello there\n"]
)
def test_a_file_that_is_no_table_is_an_unknown_format(data):
    refused(send(data), "unknown_format", "Parquet", status=415)


def test_a_member_left_out_of_a_record_is_null():
    records = [{"label": 1, "generic": 1, "personalized": 1}, *as_records()]
    assert counted(result(json.dumps(records).encode())) == {**CLEAN, None: (1, 0, 0)}
