"""Rows that were dropped, or counted twice."""

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import bop_audit
from app.cli.main import cli
from tests.bop_audit.tables.cleaning.doubting import (
    as_classes,
    assert_doubted,
    audit,
    codes,
    harmful,
)
from tests.bop_audit.tables.tables import WRITERS

DROP = {"threshold": 0.5, "on_missing": "drop"}


def with_missing(rows, missing, column="label"):
    """The group `b` has this many rows, and lacks this many values. `a` is large and whole."""
    is_kept = pl.int_range(pl.len()) >= missing
    short = harmful(rows).with_columns(pl.when(is_kept).then(column), g=pl.lit("b"))
    return pl.concat([harmful(2000), short])


@pytest.mark.parametrize("column", ["label", "generic", "personalized"])
@pytest.mark.parametrize(
    ("rows", "missing", "doubted"),
    [(200, 20, False), (200, 21, True), (40, 9, False), (40, 10, True), (40, 40, True)],
)
def test_over_a_tenth_of_a_group_and_ten_rows(column, rows, missing, doubted):
    result = audit(with_missing(rows, missing, column), **DROP)
    if doubted:
        assert_doubted(result, "many_dropped")
        assert f"{missing} of the {rows} rows in the group `g` = `b`" in result.summary
    else:
        assert (result.verdict, result.doubts) == ("certified", [])


def test_ids_that_find_no_prediction_are_dropped_rows():
    table = harmful(200).with_row_index("id")
    model = table.select("id", "personalized")[30:]
    result = audit(table.drop("personalized"), personalized=model, join_on="id", **DROP)
    assert_doubted(result, "many_dropped")


@pytest.mark.parametrize("field", ["exclude_groups", "fallback_groups"])
def test_a_group_that_is_not_judged_may_lose_rows(field):
    assert not audit(with_missing(200, 100), **DROP, **{field: [{"g": "b"}]}).doubts


def test_a_weight_of_0_is_no_missing_value():
    table = harmful(200).with_columns(w=(pl.int_range(200) % 3 > 0) * 1.0)
    assert not audit(table, columns={"weight": "w"}, **DROP).doubts


@pytest.mark.parametrize(("columns", "share"), [({}, 2000 / 2500), ({"weight": "w"}, 0.5)])
def test_a_group_that_is_dropped_whole_is_part_of_everybody(columns, share):
    table = with_missing(500, 500).with_columns(w=pl.when(g="b").then(4).otherwise(1))
    result = audit(table, columns=columns, accept_doubts=["many_dropped"], **DROP)
    assert result.decision.share_confirmed == pytest.approx(share)
    assert f"1 group, with {share:.0%} of the" in result.report()


@pytest.mark.parametrize("more", [{}, {"repeats": "average"}, {"on_missing": "drop"}])
def test_only_an_excluded_group_may_lack_weights(more):
    table = with_missing(20, 0).with_row_index("id").with_columns(w=pl.when(g="a").then(2.5))
    spec = {"columns": {"weight": "w", "subject": "id"}, "threshold": 0.5, **more}
    result = audit(table, exclude_groups=[{"g": "b"}], **spec)
    assert (result.data.rows, result.data.rows_excluded) == (2000, 20)
    assert result.groups[0].gain == audit(table.filter(g="a"), **spec).groups[0].gain
    with pytest.raises(bop_audit.AuditError, match="no weight in 20 rows") as caught:
        audit(table, **spec)
    assert (caught.value.code, caught.value.faults[0].rows[0]) == ("invalid_weight", 2001)


def tally(table, **spec):
    return bop_audit.make_tally(table, groups="g", **{"threshold": 0.5} | spec)


def reopened(made):
    return bop_audit.Tally.from_bytes(made.to_bytes())


def test_a_part_that_comes_twice_is_found_in_any_order_of_adding():
    a, b, c = (tally(harmful(rows)) for rows in (101, 102, 103))
    assert not audit(a + b + c + tally(harmful()[:0]) + tally(harmful())).doubts
    whole = tally(pl.concat([harmful(101), harmful(102)]))
    for twice in (sum([a] * 8), a + b + a, reopened(a + b) + reopened(c + b), a + b + whole):
        assert_doubted(audit(reopened(twice)), "duplicate_parts")
    assert audit(a + a, accept_doubts=["duplicate_parts"]).verdict == "certified"


def test_small_parts_may_be_equal_by_chance():
    assert not audit(sum([tally(harmful(100))] * 2)).doubts


def test_parts_with_equal_counts_differ_by_their_groups_or_their_sums():
    table = harmful(200)
    assert not audit(tally(table) + tally(table.with_columns(g=pl.lit("b")))).doubts
    rng = np.random.default_rng(0)
    losses = [{"g": [1] * 200, "generic": x, "personalized": x / 2} for x in rng.random((60, 200))]
    parts = [bop_audit.make_tally(each, groups="g", metric="loss") for each in losses]
    assert not audit(sum(parts)).doubts


@pytest.mark.parametrize("metric", ["error", "brier", "squared_error"])
def test_the_command_finds_a_copy_in_any_format_order_and_spelling(tmp_path, metric):
    table = as_classes(harmful(150)) if metric == "error" else harmful(150)
    copy = table.reverse().with_columns(
        pl.col("label").cast(pl.Boolean if metric == "error" else float)
    )
    first, second, out = (str(tmp_path / name) for name in ("first", "second", "out.tally"))
    table.write_csv(first)
    for writer in WRITERS.values():
        (tmp_path / "second").write_bytes(writer(copy.rows(), copy.columns))
        words = ["tally", first, second, "--groups", "g", "--metric", metric, "--output", out]
        assert CliRunner().invoke(cli, words).exit_code == 0
        assert codes(audit(out)) == ["duplicate_parts"]
