"""Synthetic tables, ways to write them, and shorthands for reading replies."""

import csv
import gzip
import io
import json
import random
import tempfile
from collections import Counter
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter

from bop_audit.errors import AuditError
from bop_audit.library import run_audit
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.schemas.problem import STATUS_OF_ERROR
from bop_audit.schemas.spec_checks import parse_spec
from bop_audit.tables.reading import read_table

HEADER = ["g", "label", "generic", "personalized"]
ROWS = [["F", 1, 0, 1], ["F", 0, 0, 0], ["F", 1, 1, 1], ["M", 1, 1, 0], ["M", 0, 0, 0]]
# Rows, helped and hurt in each group of ROWS.
CLEAN = {"F": (3, 1, 0), "M": (2, 0, 1)}
QUICK = {"bootstrap": {"resamples": 0}}


def as_csv(rows=ROWS, header=HEADER, encoding="utf-8", **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows([header, *rows])
    return text.getvalue().encode(encoding)


def as_columns(rows=ROWS, header=HEADER):
    return {name: [row[at] for row in rows] for at, name in enumerate(header)}


def as_records(rows=ROWS, header=HEADER):
    return [dict(zip(header, row, strict=True)) for row in rows]


def as_lines(rows=ROWS, header=HEADER):
    return "".join(json.dumps(record) + "\n" for record in as_records(rows, header)).encode()


def written(frame, method="write_parquet", **options):
    file = io.BytesIO()
    getattr(frame, method)(file, **options)
    return file.getvalue()


def as_frame(rows=ROWS, header=HEADER):
    return pl.DataFrame(as_columns(rows, header), strict=False)


def as_workbook(rows=ROWS, header=HEADER, above=(), sheets=1):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"in_memory": True, "strings_to_formulas": False}) as book:
        sheet, *_ = (book.add_worksheet() for _ in range(sheets))
        for at, row in enumerate([*above, header, *rows]):
            sheet.write_row(at, 0, row)
    return file.getvalue()


WRITERS = {
    "csv": as_csv,
    "tsv": lambda r, h: as_csv(r, h, delimiter="\t", lineterminator="\r\n"),
    "bar": lambda r, h: as_csv(r, h, delimiter="|", quoting=csv.QUOTE_ALL, lineterminator="\r"),
    "utf-16": lambda r, h: as_csv(r, h, "utf-16", delimiter="\t"),
    "windows": lambda r, h: as_csv(
        [[str(v).replace(".", ",") if isinstance(v, float) else v for v in row] for row in r],
        h,
        "cp1252",
        delimiter=";",
        lineterminator="\r\n",
    ),
    "gzip": lambda r, h: gzip.compress(as_csv(r, h, "utf-8-sig")),
    "json columns": lambda r, h: json.dumps(as_columns(r, h)).encode(),
    "json records": lambda r, h: json.dumps(as_records(r, h), indent=1).encode(),
    "json lines": as_lines,
    "parquet": lambda r, h: written(as_frame(r, h)),
    "arrow": lambda r, h: written(as_frame(r, h), "write_ipc"),
    "arrow stream": lambda r, h: written(as_frame(r, h), "write_ipc_stream"),
    "xlsx": as_workbook,
}
MAIN_FORMATS = ["csv", "json columns", "parquet"]


def send(data, limits=None, **spec):
    """The audit of a file's bytes or of some rows, as JSON, or else the error that refused it."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table")
        path.write_bytes(data if isinstance(data, bytes) else as_csv(data))
        try:
            parsed = parse_spec({"groups": ["g"], **QUICK, **spec})
            return run_audit(path, parsed, limits or InputLimits()).model_dump(mode="json")
        except AuditError as error:
            return error


def audit(data, **spec):
    if isinstance(found := send(data, **spec), AuditError):
        raise found
    return found


def result(data, **spec):
    return audit(data, **spec)["result"]


def counted(result):
    """Rows, helped and hurt by group; a group of one attribute goes by its value."""
    found = {}
    for group in result["groups"]:
        values = tuple(group["group"].values())
        name = values if len(values) > 1 else values[0]
        found[name] = (group["rows"], group["helped"], group["hurt"])
    return found


def sizes(result):
    return {name: rows for name, (rows, _, _) in counted(result).items()}


def warnings(result):
    return {warning["code"]: warning["detail"] for warning in result["warnings"]}


def refused(error, code, *words, status=422, column=None, rows=None):
    assert isinstance(error, AuditError), "it was accepted"
    assert error.code == code, error.detail
    assert [each for kind, each in STATUS_OF_ERROR.items() if isinstance(error, kind)] == [status]
    for word in words:
        assert word in error.detail
    if column is not None:
        assert error.faults[0].column == column
    if rows is not None:
        assert list(error.faults[0].rows) == rows


def in_groups(*values):
    return [[value, 1, 0, 1] for value in values]


def outcomes(labels, generic, personalized=None):
    rows = zip(labels, generic, personalized or generic, strict=True)
    return [["F", *row] for row in rows]


def read(folder, data, limits=None, **spec):
    path = folder / "table"
    path.write_bytes(data)
    return read_table(path, parse_spec({"groups": ["g"], **spec}), limits or InputLimits())


MESSY_HEADER = [
    *["g", "age", "label", "generic", "personalized"],
    *["p", "q", "other", "amount", "part", "id"],
]


def messy_rows(seed, size):
    """Several spellings, gaps, separators in values, and scores on the edges of their bins."""
    rng = random.Random(seed)
    names = ["Zoë", "zoë x", " Zoë ", "Female", "female", "FEMALE", "01", "1", "a,b;c|d", '5" x']
    return [
        [
            rng.choice([*names, None]),
            rng.choice([18.5, 30.0, 49.0, 50.0, None]),
            rng.choice(["yes", "no", "Yes", "no", "yes", "no", None]),
            rng.choice([0, 1]),
            rng.choice([0, 1] * 10 + [None]),
            rng.randint(0, 200) / 200,
            round(rng.random(), 12),
            round(rng.random(), 4),
            round(rng.gauss(0, 3), 10),
            rng.choice(["train", "test"]),
            f"person {at}",
        ]
        for at in range(size)
    ]


BINNED = ["g", {"column": "age", "bins": [30, 50]}]
SCORES = {"generic": "p", "personalized": "q"}
ENVY = {"columns": {"other": {"g": "01", "age": "<30"}}}
TRADEOFF = {"score": "p", "split": {"column": "part", "fit": "train"}}
GUARDS = [{"metric": "brier"}, {"metric": "net_benefit", "threshold": 0.2}]
MESSY_SPECS = [
    {"groups": BINNED, "on_missing": "drop", **members}
    for members in [
        {"groups": ["g"]},
        {"metric": "fnr", "tradeoff": TRADEOFF, "columns": {"subject": "id"}},
        {"threshold": 0.29, "columns": SCORES, "envy": ENVY, "exclude_groups": [{"g": "1"}]},
        {"metric": "log_loss", "columns": SCORES, "threshold": 0.5, "envy": ENVY},
        {"metric": "squared_error", "columns": {**SCORES, "label": "amount"}},
        {"metric": "absolute_error", "columns": SCORES},
        {"metric": "auc", "columns": SCORES, "calibration": True, "envy": ENVY, "guards": GUARDS},
        {"metric": "loss", "columns": {**SCORES, "label": None}},
        {"tradeoff": TRADEOFF, "columns": {"generic": None, "personalized": None}},
    ]
]


def as_counts(rows, positions):
    lines = Counter(tuple(row[at] for at in positions) for row in rows)
    return [[*line, count] for line, count in lines.items()]


def close_to(values):
    def is_figure(path, value):  # a weighted total is an integer only by chance
        return isinstance(value, float) or path.endswith("/observed")

    return {
        path: pytest.approx(value, rel=1e-10, abs=1e-14) if is_figure(path, value) else value
        for path, value in values.items()
    }


def flat(value, path=""):
    """A cleaned tally as one mapping from paths to plain values."""
    value = value.tolist() if hasattr(value, "tolist") else getattr(value, "__dict__", value)
    if isinstance(value, list | tuple):
        value = dict(enumerate(value))
    if not isinstance(value, dict):
        return {path: value}
    return {k: v for name, item in value.items() for k, v in flat(item, f"{path}/{name}").items()}
