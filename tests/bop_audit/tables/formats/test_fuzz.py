"""Seeded fuzzing. Set FUZZ_ROUNDS to multiply the work."""

import csv
import io
import os
import random
from collections import Counter
from contextlib import suppress

import pytest

import bop_audit
from bop_audit.errors import AuditError, Invalid
from bop_audit.tables.formats import text
from tests.bop_audit.tables.tables import (
    MESSY_HEADER,
    MESSY_SPECS,
    WRITERS,
    messy_rows,
    read,
)
from tests.fuzzers import FUZZERS, mutated

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "1"))


def count_refusals(folder, cases):
    """Any exception but a refusal fails the test."""
    refusals = 0
    for data, spec in cases:
        try:
            read(folder, data, **spec)
        except AuditError:
            refusals += 1
    return refusals


@pytest.mark.parametrize("form", WRITERS)
def test_a_mangled_file_is_read_or_refused_and_no_value_is_printed(tmp_path, capfd, form):
    rng, data = random.Random(form), WRITERS[form](messy_rows(0, 12), MESSY_HEADER)
    cases = ((mutated(data, rng), rng.choice(MESSY_SPECS)) for _ in range(40 * ROUNDS))
    assert count_refusals(tmp_path, cases) > 0
    printed = "".join(capfd.readouterr())  # a panic in Polars prints, though it is caught
    assert not any(value in printed for value in ("person ", "emale", "Zo", "train"))


@pytest.mark.parametrize(
    ("name", "inputs"),
    [("tally_file", 120), ("csv_header", 80), ("csv_lines", 120), ("json_splitter", 200)],
)
def test_a_parser_gives_the_right_answer_or_refuses(tmp_path, name, inputs):
    outcomes = Counter(
        FUZZERS[name](random.Random(seed), tmp_path) for seed in range(inputs * ROUNDS)
    )
    assert min(outcomes["read"], outcomes["refused"]) > inputs / 40


def test_csv_is_read_as_by_the_standard_library(tmp_path, monkeypatch):
    rng = random.Random(0)
    plain = ["a", "b", "a", "", '"a"', '"a,b"', '"a\nb"', '"a\r\n"', '"a""b"', '""', "é", "x" * 70]
    odd = ['a"', '"a"b', '"', ' "a,b"', "a,b", "\r", "a\n", '"a\rb"', '"a" ', '""a']
    outcomes = Counter()
    for _ in range(300 * ROUNDS):
        monkeypatch.setattr(text, "BLOCK_BYTES", rng.choice([150, 2**20]))
        fields = rng.sample(plain, 3) * 8 + rng.sample(odd, rng.randrange(3))
        body = "".join(
            f"{rng.choice(fields)},1,1,{rng.choice(fields)}" + rng.choice(["\n", "\r\n"])
            for _ in range(12)
        )
        expected = None
        with suppress(csv.Error):
            reader = csv.reader(io.StringIO(body, newline=""), strict=True, skipinitialspace=True)
            rows = [row for row in reader if "".join(row).strip()]
            if all(len(row) == 4 and row[1:3] == ["1", "1"] for row in rows):
                expected = Counter(row[0].strip() or None for row in rows)
        found = None
        try:
            data = ("g,label,personalized,x\n" + body).encode()
            cleaned = read(tmp_path, data, columns={"generic": None}).cleaned
            found = {g: rows for (g,), rows in zip(cleaned.groups, cleaned.rows, strict=True)}
        except Invalid as refusal:
            if '"' in fields and "each of those looks like a row" in refusal.detail:
                continue  # the standard library lets two stray quotes swallow the rows between
        assert found == expected, body
        outcomes[found is None] += 1
    assert min(outcomes[True], outcomes[False]) > 30


def test_a_huge_json_record_is_refused_before_it_is_decoded(tmp_path):
    (tmp_path / "t.json").write_bytes(b'[{"g":[%b[]]}]' % (b"[]," * 6_000_000))
    with pytest.raises(bop_audit.AuditError, match="A record is over"):
        bop_audit.audit(tmp_path / "t.json", groups="g")
