"""Seeded fuzzing. Set FUZZ_ROUNDS to multiply the work."""

import csv
import io
import json
import os
import random
from collections import Counter
from contextlib import suppress

import pytest
import zstandard

from bop_audit.errors import AuditError, Invalid
from bop_audit.tables.formats import delimited, json_text, text
from bop_audit.tables.formats.field_counts import count_regular_lines
from bop_audit.tally.file import MAGIC, encode
from tests.bop_audit.tables.tables import (
    MESSY_HEADER,
    MESSY_SPECS,
    WRITERS,
    as_csv,
    messy_rows,
    read,
)

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "1"))
PIECES = [
    *(bytes([byte]) for byte in b',;\t|"\r\n\0\\{}[]:-.e9 \xff\xc3\x81'),
    *[b"sep=;\n", b"\xef\xbb\xbf", b"\xff\xfe", b"NaN", b"1e999", b"null", b"\\ud800", b"9" * 30],
]


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = rng.randrange(min(len(data), rng.choice([8, 80, len(data), len(data)])) + 1)
        kind = rng.randrange(8)
        if kind < 5:
            data[at : at + kind % 2] = rng.choice(PIECES)
        elif kind < 7:
            data[at : at + 1] = rng.randbytes(1)
        else:
            del data[at : at + rng.choice([1, 10, len(data)])]
    return bytes(data)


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


@pytest.mark.parametrize("spec", MESSY_SPECS)
def test_a_mangled_tally_is_read_or_refused(tmp_path, spec):
    rng, start = random.Random(0), len(MAGIC) + 2
    data = encode(read(tmp_path, as_csv(messy_rows(0, 12), MESSY_HEADER), **spec).tally)
    body = zstandard.decompress(data[start:])

    def with_one_byte_changed():
        at = rng.randrange(len(body))
        byte = rng.choice([0, 1, 2, 0x30, 0x33, 0xC0, rng.randrange(256)])
        return data[:start] + zstandard.compress(body[:at] + bytes([byte]) + body[at + 1 :])

    assert count_refusals(tmp_path, ((with_one_byte_changed(), spec) for _ in range(40 * ROUNDS)))


def test_the_fast_csv_paths_agree_with_the_standard_library(tmp_path, monkeypatch):
    rng = random.Random(0)
    plain = ["a", "b", "a", "", '"a"', '"a,b"', '"a\nb"', '"a\r\n"', '"a""b"', '""', "é", "x" * 70]
    odd = ['a"', '"a"b', '"', ' "a,b"', "a,b", "\r", "a\n", '"a\rb"', '"a" ', '""a']
    outcomes = Counter()
    for _ in range(300 * ROUNDS):
        monkeypatch.setattr(text, "BLOCK_BYTES", rng.choice([150, 2**20]))
        monkeypatch.setattr(delimited, "_SMALL", rng.choice([0, 2**20]))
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
        with suppress(Invalid):
            data = ("g,label,personalized,x\n" + body).encode()
            cleaned = read(tmp_path, data, columns={"generic": None}).cleaned
            found = {g: rows for (g,), rows in zip(cleaned.groups, cleaned.rows, strict=True)}
        assert found == expected, body
        outcomes[found is None] += 1
    assert min(outcomes[True], outcomes[False]) > 30


def test_a_json_array_is_cut_only_between_items(monkeypatch):
    rng = random.Random(0)
    items = ["a,b", '"},', {"a": [1, {"b": 2}], "c": "},{"}, 1.5, None, [], "," * 400]
    for _ in range(50 * ROUNDS):
        monkeypatch.setattr(json_text, "PIECE_BYTES", rng.randrange(1, 60))
        array = rng.choices(items, k=rng.randrange(20))
        pieces = json_text.array_pieces(json.dumps(array).encode(), rng.choice([b",", b"}"]))
        assert [item for found, _ in pieces for item in found] == array


def test_the_field_count_check_passes_regular_lines_and_no_others():
    rng = random.Random(0)
    for _ in range(200 * ROUNDS):
        width, fields = rng.randint(2, 9), rng.sample(["", "a", "x" * 90, '"a,\n"', '""""'], 2)
        rows = [rng.choices(fields, k=width) for _ in range(rng.randint(2, 99))]
        ending = rng.choice(["\n", "\r\n"])

        def check(rows=rows, ending=ending, width=width):
            block = "".join(",".join(row) + ending for row in rows).encode()
            return count_regular_lines(block, ",", width)

        assert check() == len(rows)
        short, long = rng.sample(rows, 2)
        long.append(short.pop())
        assert check() == 0
