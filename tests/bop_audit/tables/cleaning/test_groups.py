import itertools
import random
from datetime import date, datetime
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pytest

from bop_audit.schemas.input_limits import InputLimits
from bop_audit.schemas.spec_checks import parse_spec
from bop_audit.tables.reading import read_table
from tests.bop_audit.tables.tables import (
    CLEAN,
    HEADER,
    MAIN_FORMATS,
    ROWS,
    WRITERS,
    as_columns,
    as_csv,
    as_frame,
    counted,
    in_groups,
    read,
    refused,
    result,
    send,
    sizes,
    warnings,
    written,
)

AGES = [{"column": "g", "bins": [30, 50]}]


def two_attributes(*pairs):
    return as_csv([[*pair, 1, 0, 1] for pair in pairs], ["h", *HEADER])


@pytest.mark.parametrize(
    ("form", "values"),
    [
        ("csv", ["1", "", " "]),
        ("json columns", ["1", None, ""]),
        ("parquet", [1.0, None, float("nan")]),
        ("xlsx", [1, None, ""]),
    ],
)
def test_empty_values_are_a_group_of_their_own(form, values):
    found = result(WRITERS[form](in_groups(*values), HEADER))
    assert sizes(found) == {"1": 1, None: 2}
    assert "2 rows" in warnings(found)["null_group"]


@pytest.mark.parametrize("form", [*MAIN_FORMATS, "xlsx"])
def test_values_stay_as_typed(form):
    values = ["NA", "None", "nan", "null", "F", "no", "01", "1", "1.5", "1.50", "Maße", "Masse"]
    found = result(WRITERS[form](in_groups(*values), HEADER))
    assert sizes(found) == dict.fromkeys(values, 1)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["a", " a", "a\u00a0"], {"a": 3}),
        (["\u00e9", "e\u0301"], {"é": 2}),
        ([1, "1", 1.0], {"1": 3}),
        ([1, True], {"1": 1, "true": 1}),
        (["1.0", "2.0"], {"1": 1, "2": 1}),
        (["1.0", "v2"], {"1.0": 1, "v2": 1}),
        ([2**70, 2**70 + 1], {str(2**70): 1, str(2**70 + 1): 1}),
    ],
)
def test_differences_that_mean_nothing_are_ignored(values, expected):
    found = result(WRITERS["json columns"](in_groups(*values), HEADER))
    assert sizes(found) == expected
    assert "merged_spellings" not in warnings(found)


@pytest.mark.parametrize(
    ("values", "name"),
    [
        (["Female", "female", "female", "FEMALE"], "female"),
        (["female", "Female"], "Female"),
        (["yes", "Yes", "YES"], "YES"),
        (["New York", "new york"], "New York"),
    ],
)
def test_words_in_other_case_merge_under_the_commonest(values, name):
    found = result(in_groups(*values))
    assert sizes(found) == {name: len(values)}
    assert all(f"`{value}`" in warnings(found)["merged_spellings"] for value in values)
    assert len(sizes(result(in_groups(*values), spellings="exact"))) == len(set(values))


@pytest.mark.parametrize(
    ("common", "rare"),
    [("F", "f"), ("Aa", "aa"), ("250", "250.0"), ("AaBb", "aabb"), ("man", "Man")],
)
def test_other_near_spellings_need_a_decision(common, rare):
    rows = in_groups(common, rare, common)
    words = f"`{common}`", f"`{rare}`", "`merge`", "`exact`"
    refused(send(rows), "ambiguous_spellings", *words, column="g", rows=[2])
    assert sizes(result(rows, spellings="merge")) == {common: 3}
    assert sizes(result(rows, spellings="exact")) == {common: 2, rare: 1}


@pytest.mark.parametrize("slip", ["White.", "Ｗｈｉｔｅ", "Whi\u200bte", "White\0", "Whi te"])
def test_values_that_only_look_alike_stay_apart_with_a_warning(slip):
    found = result(in_groups("White", slip, "grade 1.5", "grade 15"))
    assert len(sizes(found)) == 4
    assert "`White`" in warnings(found)["similar_spellings"]
    assert "grade" not in warnings(found)["similar_spellings"]


def test_values_are_never_joined_into_a_key():
    found = result(two_attributes(("a,b", "c"), ("a", "b,c")), groups=["h", "g"])
    assert sizes(found) == {("a,b", "c"): 1, ("a", "b,c"): 1}
    assert found["data"]["unobserved_groups"] == 2


@pytest.mark.parametrize("form", MAIN_FORMATS)
def test_a_value_on_a_bin_edge_goes_to_the_bin_above(form):
    data = WRITERS[form](in_groups(29.99, 30.0, 49.0, 50.0, None), HEADER)
    found = sizes(result(data, groups=AGES))
    assert list(found.items()) == [("<30", 1), ("[30, 50)", 2), (">=50", 1), (None, 1)]


def test_text_in_a_binned_column_is_refused():
    refused(send(in_groups(20, "90+"), groups=AGES), "not_a_number", column="g", rows=[2])


def test_ids_as_attributes_are_warned_of_and_their_product_is_not_built():
    names = [f"a{at}" for at in range(12)]
    data = as_csv([[row] * 12 + [1, 0, 1] for row in range(20)], names + HEADER[1:])
    found = result(data, groups=names)
    assert "`bins`" in warnings(found)["tiny_groups"]
    assert found["data"]["unobserved_groups"] == 20**12 - 20


def test_a_refusal_spells_out_control_characters():
    refused(send(in_groups("a\x1b[0m", "A\x1b[0m")), "ambiguous_spellings", "a\\x1b[0m")


def test_an_expected_group_with_no_row_is_listed():
    rows = in_groups("Female", "1")
    expected = [{"g": "FEMALE"}, {"g": 1.0}, {"g": "Male"}]
    found = result(rows, expected_groups=expected)
    assert sizes(found) == {"Female": 1, "1": 1, "Male": 0}


def test_excluded_groups_count_in_no_figure_and_no_check():
    rows = [["X", "", 1, 1], ["X", "pending", 1, 1], *ROWS]
    found = result(rows, exclude_groups=[{"g": "X"}])
    assert (counted(found), found["data"]["rows_excluded"]) == (CLEAN, 2)
    assert found["data"]["digest"] == result(ROWS)["data"]["digest"]
    for label, code in [("", "missing_values"), ("pending", "class_mismatch")]:
        reply = send([*rows, ["F", label, 1, 1]], exclude_groups=[{"g": "X"}])
        refused(reply, code, rows=[8])


def test_an_exclusion_never_matches_a_code_in_other_case():
    found = result(ROWS, exclude_groups=[{"g": "m"}])
    assert counted(found) == CLEAN
    assert "`m`" in warnings(found)["unmatched_exclusion"]


def test_ranges_are_excluded_by_name():
    rows = in_groups(20, 40, "")
    found = result(rows, groups=AGES, exclude_groups=[{"g": "[30,50)"}, {"g": None}])
    assert sizes(found) == {"<30": 1}
    refused(send(rows, groups=AGES, exclude_groups=[{"g": 40}]), "invalid_spec", "`<30`")


def test_exclusions_that_defeat_the_audit_are_refused():
    refused(send(ROWS, exclude_groups=[{"g": "F"}, {"g": "M"}]), "no_rows")
    both = {"exclude_groups": [{"g": "F"}], "expected_groups": [{"g": "F"}]}
    refused(send(ROWS, **both), "invalid_spec", "both")


@pytest.mark.parametrize("seed", range(20))
def test_unobserved_groups_match_a_full_listing(tmp_path, seed):
    rng = random.Random(seed)
    groups = {tuple(rng.choices("abc", k=3)) for _ in range(12)} | {("z", "z", "z")}
    exclusions = [
        {name: rng.choice("abc") for name in rng.sample("xyz", rng.randint(1, 3))} for _ in range(3)
    ]

    def excluded(group):
        return any(e.items() <= dict(zip("xyz", group, strict=True)).items() for e in exclusions)

    data = as_csv([[*group, 1, 0, 1] for group in groups], [*"xyz", *HEADER[1:]])
    cleaned = read(tmp_path, data, groups=list("xyz"), exclude_groups=exclusions).cleaned
    listed = sorted(itertools.filterfalse(excluded, groups))
    possible = set(itertools.product(*zip(*listed, strict=True)))
    assert cleaned.groups == listed
    assert cleaned.unobserved_groups == sum(g not in listed and not excluded(g) for g in possible)


def groups_of(folder, table, **spec):
    if isinstance(table, bytes):
        cleaned = read(folder, table, **spec).cleaned
    else:
        columns = {**as_columns(in_groups(*range(len(table)))), "g": table}
        cleaned = read_table(columns, parse_spec({"groups": ["g"], **spec}), InputLimits()).cleaned
    return {name: rows for (name,), rows in zip(cleaned.groups, cleaned.rows, strict=True)}


MOMENTS = [datetime.fromisoformat(text) for text in ("2024-01-01", "2024-01-01 08:30:00.25")]
MOMENT_FORMS = {
    "csv": as_csv(in_groups("2024-01-01", "2024-01-01 08:30:00.25")),
    "iso": as_csv(in_groups("2024-01-01T00:00:00.000Z", "2024-01-01T14:00:00.250+05:30")),
    "parquet": written(as_frame(in_groups(*MOMENTS))),
    "parquet with a zone": written(
        as_frame(in_groups(*MOMENTS)).with_columns(pl.col("g").dt.convert_time_zone("Asia/Tokyo"))
    ),
    "python": [date(2024, 1, 1), MOMENTS[1]],
    "pandas": pd.Series(MOMENTS),
    "numpy": np.array(MOMENTS, dtype="datetime64[ns]"),
    "numpy's scalars": list(np.array(MOMENTS, dtype="datetime64[ns]")),
}


@pytest.mark.parametrize("form", MOMENT_FORMS)
def test_a_date_has_one_spelling_in_every_format(tmp_path, form):
    assert groups_of(tmp_path, MOMENT_FORMS[form]) == {"2024-01-01": 1, "2024-01-01 08:30:00.25": 1}


@pytest.mark.parametrize("mode", ["auto", "exact"])
@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize("day", ["2024-01-01", "2024-01-01 00:00:00.000000"])
def test_a_spec_may_name_a_date_in_either_spelling(tmp_path, form, day, mode):
    spec = {"exclude_groups": [{"g": day}], "expected_groups": [{"g": day.replace("24", "25")}]}
    found = groups_of(tmp_path, MOMENT_FORMS[form], spellings=mode, **spec)
    assert found == {"2024-01-01 08:30:00.25": 1, "2025-01-01": 0}


@pytest.mark.parametrize("mode", ["auto", "exact"])
@pytest.mark.parametrize("named", [True, "true", "True", "TRUE"])
def test_a_boolean_has_one_spelling_and_a_spec_may_use_any(tmp_path, named, mode):
    flags = in_groups(True, False)
    for table in as_csv(flags), as_csv(in_groups("TRUE", "FALSE")), written(as_frame(flags)):
        assert groups_of(tmp_path, table, spellings=mode) == {"false": 1, "true": 1}
        found = groups_of(tmp_path, table, spellings=mode, exclude_groups=[{"g": named}])
        assert found == {"false": 1}


def test_two_spellings_of_a_date_are_merged_on_the_record_unless_exact():
    rows = in_groups("2024-01-01", "2024-01-01 00:00:00", "2024-13-01 00:00")
    found = result(rows)
    assert sizes(found) == {"2024-01-01": 2, "2024-13-01 00:00": 1}
    assert "as `2024-01-01`" in warnings(found)["merged_spellings"]
    assert sizes(result(rows, spellings="exact")) == {row[0]: 1 for row in rows}


def test_bytes_are_named_as_text_or_a_uuid_or_in_hexadecimal(tmp_path):
    ids = [UUID(int=5), UUID(int=2**127 + 5)]
    values = [*(id.bytes for id in ids), b"sixteen letters!", b"\xff\x01", None]
    expected = dict.fromkeys([*map(str, ids), "sixteen letters!", "0xff01", None], 1)
    assert groups_of(tmp_path, written(as_frame(in_groups(*values)))) == expected
    assert groups_of(tmp_path, values) == expected


@pytest.mark.parametrize("marked", ["\x1b[31mfemale\x1b[0m", "<b>female</b>", "**female**"])
def test_markup_that_splits_a_group_gets_a_warning(marked):
    assert "similar_spellings" in warnings(result(in_groups("female", marked)))
