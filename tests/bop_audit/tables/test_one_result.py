"""The same rows give the same result however they are written, ordered or cut up."""

import csv
import random

import pytest

from bop_audit.analysis.audit import analyse
from bop_audit.schemas.spec_checks import parse_spec
from bop_audit.tables import table
from bop_audit.tables.formats import json_tables, text
from tests.bop_audit.tables.tables import (
    MESSY_HEADER,
    MESSY_SPECS,
    QUICK,
    WRITERS,
    as_counts,
    as_csv,
    close_to,
    flat,
    messy_rows,
    read,
    result,
)


@pytest.mark.parametrize("seed", range(3))
def test_a_random_table_has_one_result_in_every_form(seed):
    rows, rng = messy_rows(seed, 120), random.Random(seed)
    spec = {**MESSY_SPECS[0], "groups": ["g", "age"] if seed else MESSY_SPECS[1]["groups"]}
    expected = result(as_csv(rows, MESSY_HEADER), **spec)
    lines, header = as_counts(rows, range(5)), [*MESSY_HEADER[:5], "people"]
    for name, write in WRITERS.items():
        rng.shuffle(rows)
        rng.shuffle(lines)
        assert result(write(rows, MESSY_HEADER), **spec) == expected, name
        assert result(write(lines, header), columns={"count": "people"}, **spec) == expected


@pytest.mark.parametrize("spec", MESSY_SPECS)
def test_every_section_is_the_same_in_any_format_and_batch_size(tmp_path, monkeypatch, spec):
    def outcome(data):
        cleaned = read(tmp_path, data, **spec).cleaned
        return flat(analyse(cleaned, parse_spec(spec)).result.model_dump())

    rows = messy_rows(7, 150)
    expected = outcome(as_csv(rows, MESSY_HEADER))
    monkeypatch.setattr(text, "BLOCK_BYTES", 3000)
    monkeypatch.setattr(json_tables, "RECORDS_AT_ONCE", 40)
    monkeypatch.setattr(table, "batch_rows", lambda shape: 49)
    # Each spec takes a third of the formats, and each format comes up for three specs.
    for name, write in list(WRITERS.items())[MESSY_SPECS.index(spec) % 3 :: 3]:
        random.Random(name).shuffle(rows)
        assert outcome(write(rows, MESSY_HEADER)) == close_to(expected), name


def test_the_digest_changes_with_any_count(tmp_path):
    rows = [["F", "a", "b", "c"], ["F", "b", "c", "a"], ["F", "c", "a", "b"]]
    tables = [rows, rows + rows[:1], rows + rows[1:2], [["M", *row[1:]] for row in rows]]
    assert len({read(tmp_path, as_csv(table)).cleaned.digest for table in tables}) == 4


def respelled(rows, change, start=3):
    return [[*row[:start], *map(change, row[start:])] for row in rows]


@pytest.mark.full
def test_adult_saved_by_other_programs_gives_the_clean_result(shared):
    with (shared / "data" / "adult.csv").open() as file:
        header, *rows = csv.reader(file)
    spec = {
        "groups": ["sex", "race", {"column": "age", "bins": [30, 50]}],
        "columns": {"generic": "generic_score", "personalized": "personalized_score"},
        "threshold": 0.5,
        **QUICK,
    }
    commas = respelled(rows, lambda value: value.replace(".", ","))
    numbered = [[at, *row] for at, row in enumerate(respelled(rows, float))]
    logical = [[*row[:4], ["FALSE", "TRUE"][int(row[4])], *row[5:]] for row in rows]
    forms = {
        "German Excel": "Prüfung;;\r\n;;\r\n".encode("cp1252")
        + as_csv(commas, header, "cp1252", delimiter=";", lineterminator="\r\n"),
        "Unicode text": as_csv(rows, header, "utf-16", delimiter="\t", lineterminator="\r\n"),
        "old Mac": as_csv(rows, header, "utf-8-sig", lineterminator="\r"),
        "pandas": as_csv(numbered, ["", *header]),
        "R": as_csv(logical, header, quoting=csv.QUOTE_ALL),
        "NumPy": as_csv(respelled(rows, lambda value: f"{float(value):.18e}"), header),
    }
    expected = result(as_csv(rows, header), **spec)
    assert expected["data"]["rows"] == 24_421
    for name, data in forms.items():
        assert result(data, **spec) == expected, name
