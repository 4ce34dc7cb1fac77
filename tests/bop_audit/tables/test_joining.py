"""Labels and predictions in separate tables give the result of the table that has them all."""

import numpy as np
import polars as pl
import pytest

import bop_audit

RANDOM = np.random.default_rng(5)
LABELS = RANDOM.integers(0, 2, 300)
WHOLE = pl.DataFrame(
    {
        "id": np.arange(300),
        "person": [f"p{n}" for n in range(300)],
        "g": RANDOM.choice(["a", "b"], 300),
        "label": LABELS,
        "generic": (0.2 * LABELS + 0.8 * RANDOM.random(300)).round(4),
        "personalized": (0.4 * LABELS + 0.6 * RANDOM.random(300)).round(4),
    }
)
MAIN = WHOLE.drop("generic", "personalized")


def part(model, table=WHOLE):
    return table.select("id", model).sample(fraction=1, shuffle=True, seed=len(model))


def joined(main=MAIN, **spec):
    parts = {"generic": part("generic"), "personalized": part("personalized")}
    return bop_audit.audit(
        main, **{"groups": "g", "threshold": 0.5, "join_on": "id"} | parts | spec
    )


def whole(table=WHOLE, **spec):
    return bop_audit.audit(table, **{"groups": "g", "threshold": 0.5} | spec)


def refusal(**changes):
    with pytest.raises(bop_audit.AuditError) as caught:
        joined(**changes)
    return caught.value


@pytest.mark.parametrize("subject", [None, "id", "person"])
def test_shuffled_parts_give_the_result_of_the_whole(subject):
    assert joined(columns={"subject": subject}).model_dump() == whole().model_dump()


def test_each_part_has_its_own_format_decimal_mark_and_way_to_write_ids(tmp_path):
    MAIN.write_parquet(tmp_path / "labels")
    german = (
        part("generic")
        .rename({"generic": "score"})
        .with_columns(pl.format(" {} ", "id").alias("id"))
    )
    german.write_csv(tmp_path / "old", separator=";", decimal_comma=True)
    floats = part("personalized").rename({"personalized": "score"}).cast({"id": pl.Float64})
    floats.write_csv(tmp_path / "new")

    found = joined(
        tmp_path / "labels",
        generic=tmp_path / "old",
        personalized=tmp_path / "new",
        columns={"generic": "score", "personalized": "score"},
        metric="brier",
    )

    assert found.bop.overall_gain == pytest.approx(
        whole(metric="brier").bop.overall_gain, abs=1e-12
    )
    assert found.data.digest == whole(metric="brier").data.digest


def test_one_model_may_stay_in_the_main_table_and_hold_classes():
    classes = WHOLE.with_columns((pl.col("generic", "personalized") >= 0.5).cast(pl.String))
    found = joined(
        classes.drop("generic"), generic=part("generic", classes), personalized=None, threshold=None
    )
    assert found.model_dump() == whole().model_dump()


def test_a_row_without_a_partner_has_a_missing_prediction():
    fewer = part("generic", WHOLE.filter(~pl.col("id").is_in([3, 7])))
    error = refusal(generic=fewer)
    assert (error.code, error.faults[0].rows) == ("missing_values", [4, 8])
    assert error.detail.startswith("The `generic` part has no partner for 2 rows, such as")

    dropped = joined(generic=fewer, on_missing="drop")
    assert dropped.data.rows_dropped == 2
    assert dropped.bop.lower == whole(WHOLE.filter(~pl.col("id").is_in([3, 7]))).bop.lower


def test_rows_without_an_id_are_never_partners():
    blank = pl.when(pl.col("id") > 0).then("id")
    found = joined(
        MAIN.with_columns(blank), generic=part("generic").with_columns(blank), on_missing="drop"
    )
    assert found.data.rows_dropped == 1


def test_partners_without_a_row_are_counted():
    warnings = [
        w.detail for w in joined(MAIN.head(290)).warnings if w.code == "unmatched_predictions"
    ]
    assert [detail.split(" whose")[0] for detail in warnings] == [
        "The `generic` part has 10 rows",
        "The `personalized` part has 10 rows",
    ]


@pytest.mark.parametrize(
    ("changes", "code", "words"),
    [
        ({"main": pl.concat([MAIN, MAIN.head(1)])}, "repeated_id", "See data row 301"),
        (
            {"generic": pl.concat([part("generic")] * 2)},
            "repeated_id",
            "In the `generic` part: In 300 rows",
        ),
        (
            {
                "main": pl.concat([MAIN.head(1), MAIN.tail(-1).with_columns(person=pl.lit("p0"))]),
                "columns": {"subject": "person"},
            },
            "repeated_subject",
            "`person`",
        ),
        (
            {"generic": part("generic").with_columns(pl.col("id") + 1000)},
            "no_partners",
            "`generic`",
        ),
        ({"generic": part("generic").with_columns(id=None)}, "no_partners", "`generic`"),
        ({"generic": part("generic").drop("id")}, "missing_column", "In the `generic` part"),
        ({"generic": part("generic").clear()}, "no_rows", "In the `generic` part"),
        (
            {"generic": part("generic").with_columns(generic=7), "metric": "brier"},
            "not_a_probability",
            "part",
        ),
        ({"join_on": None}, "invalid_spec", "set `join_on`"),
        ({"columns": {"generic": None}}, "invalid_spec", "`columns.generic` is null"),
        (
            {"main": bop_audit.make_tally(WHOLE, groups="g", threshold=0.5)},
            "tally_in_join",
            "no ids",
        ),
    ],
)
def test_bad_parts_are_refused_with_their_name(changes, code, words):
    error = refusal(**changes)
    assert error.code == code
    assert words in error.detail


def test_row_numbers_of_another_sample_are_noticed_by_their_labels():
    other = WHOLE.sample(fraction=1, shuffle=True, seed=1).with_columns(id=WHOLE["id"])
    assert refusal(generic=other).code == "parts_disagree"
    spelled = WHOLE.with_columns(label=pl.col("label").replace_strict({0: "No", 1: "yes"}))
    assert joined(generic=spelled).warnings == whole().warnings
    corrected = WHOLE.with_columns(label=pl.when(id=7).then(1 - pl.col("label")).otherwise("label"))
    result = joined(generic=corrected)
    assert result.groups == whole().groups
    assert "1 of 300 rows" in next(w.detail for w in result.warnings if w.code == "labels_differ")
