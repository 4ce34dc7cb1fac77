"""Each encoding that is read gives the same groups, and none splits a group in silence."""

import random
from collections import Counter

import pytest

from bop_audit.errors import AuditError
from bop_audit.tables.formats import text
from tests.bop_audit.tables.tables import as_csv, in_groups, read, result, warnings

WESTERN = ["F", "Zoë", "größe", "€", "Škoda", "“x”", "ÅÄÖ", "±5°", "½"]
OTHERS = ["日本語", "Привет", "😀", "≥60", "女"]
ENCODINGS = ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_any_few_values_read_as_they_were_written(tmp_path, encoding):
    rng = random.Random(encoding)
    for _ in range(40):
        words = rng.sample(WESTERN + OTHERS * (encoding != "cp1252"), rng.randint(1, 3))
        values = rng.choices(words, k=rng.choice([1, 3, 30, 2000]))
        data = as_csv(in_groups(*values), encoding=encoding, delimiter=rng.choice(",;\t"))
        cleaned = read(tmp_path, data).cleaned
        found = {name: rows for (name,), rows in zip(cleaned.groups, cleaned.rows, strict=True)}
        assert found == Counter(values)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_first_accent_may_come_far_down(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(text, "BLOCK_BYTES", 5000)
    data = as_csv(in_groups(*["F"] * 20_000, "€"), encoding=encoding)
    assert read(tmp_path, data).cleaned.groups == [("F",), ("€",)]


@pytest.mark.parametrize("word", ["Škoda", "œuf", "€"])
def test_a_group_in_two_encodings_is_never_split_in_silence(word):
    data = as_csv(in_groups(word), encoding="cp1252") + f"{word},1,0,1\n".encode()
    assert f"`{word}`" in warnings(result(data))["similar_spellings"]


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_stray_control_character_does_not_change_the_encoding(tmp_path, encoding):
    data = as_csv(in_groups("a\0b", "\x1b[2J", *["Zoë"] * 100), encoding=encoding)
    assert set(read(tmp_path, data).cleaned.groups) == {("a\0b",), ("\x1b[2J",), ("Zoë",)}


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_text_so_full_of_zero_bytes_that_it_passes_for_utf_16_is_refused(tmp_path, encoding):
    with pytest.raises(AuditError, match="no known format"):
        read(tmp_path, as_csv(in_groups(*["a\0b", "Zoë"] * 1000), encoding=encoding))
