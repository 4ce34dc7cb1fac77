"""Input mistakes that leave a valid table are never certified, and honest ones not doubted."""

import json

import numpy as np
import polars as pl
import pytest

import bop_audit
from benchmarks.false_doubts import false_doubts
from benchmarks.honest_tables import KINDS
from bop_audit.library import run_audit
from bop_audit.schemas.spec_checks import parse_spec
from bop_audit.tables.local import local_limits
from tests.bop_audit.tables.cleaning.doubting import (
    BOTH,
    as_classes,
    assert_doubted,
    audit,
    codes,
    harmful,
)
from tests.bop_audit.tables.tables import WRITERS
from tests.support import ROOT

MODELS = pytest.mark.parametrize("models", [BOTH, BOTH[:1], BOTH[1:]], ids="+".join)


def in_some_rows(value, column):
    return pl.when(pl.int_range(pl.len()) % 10 == 3).then(value).otherwise(column)


LABEL = pl.col("label")
SQUARED = {"metric": "squared_error"}
# Each mistake: its code, what it does to the label, what it does to a model's column, and the spec.
MISTAKES = {
    "labels 1 and 2": ("label_coding", LABEL + 1, None, SQUARED),
    "labels 2 and 4": ("label_coding", 2 * LABEL + 2, None, {"metric": "absolute_error"}),
    "label -9": ("label_coding", in_some_rows(-9, LABEL), None, SQUARED),
    "label -1": ("label_coding", in_some_rows(-1, LABEL), None, SQUARED),
    "label 99": ("label_coding", in_some_rows(99, LABEL), None, SQUARED),
    "per cent": ("prediction_scale", LABEL, lambda p: 100 * p, SQUARED),
    "log-odds": ("prediction_scale", LABEL, lambda p: (p / (1 - p)).log(), SQUARED),
    "other class": ("worse_than_chance", LABEL, lambda p: 1 - p, {"threshold": 0.5}),
    "other class, brier": ("worse_than_chance", LABEL, lambda p: 1 - p, {"metric": "brier"}),
    "other class, auc": ("worse_than_chance", LABEL, lambda p: 1 - p, {"metric": "auc"}),
    "other class, net benefit": (
        "worse_than_chance",
        LABEL,
        lambda p: 1 - p,
        {"metric": "net_benefit", "threshold": 0.3},
    ),
    "confidence": (
        "confidence_as_probability",
        LABEL,
        lambda p: 0.6 + 0.8 * (p - 0.5).abs(),
        {"metric": "log_loss"},
    ),
    "confidence, auc": (
        "confidence_as_probability",
        LABEL,
        lambda p: 0.6 + 0.8 * (p - 0.5).abs(),
        {"metric": "auc"},
    ),
    "threshold in per cent": ("threshold_scale", LABEL, None, {"threshold": 50}),
    "a guard's threshold": (
        "threshold_scale",
        LABEL,
        None,
        {"metric": "brier", "guards": [{"metric": "fnr", "threshold": 2}]},
    ),
    "scores in per cent": ("threshold_scale", LABEL, lambda p: 100 * p, {"threshold": 0.5}),
    "unscored rows": ("placeholder", LABEL, lambda p: in_some_rows(-1, p), {"threshold": 0.5}),
}


def mistaken(name, rows, models=BOTH):
    code, label, change, spec = MISTAKES[name]
    changed = {model: change(pl.col(model)) for model in models} if change else {}
    return code, harmful(rows).with_columns(label=label, **changed), spec


@MODELS
@pytest.mark.parametrize("rows", [40, 40_000])
@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_doubted(name, rows, models):
    code, table, spec = mistaken(name, rows, models)
    result = audit(table, **spec, bootstrap={"resamples": 0})
    assert_doubted(result, code)
    if MISTAKES[name][2]:
        assert f"`{models[0]}`" in result.doubts[0].detail


FURTHER = {
    "without": {"without": {"g": "further"}},
    "envy": {"envy": {"columns": {"further": {"g": "a"}}}},
}


@pytest.mark.parametrize("use", FURTHER)
@pytest.mark.parametrize("name", [name for name, (_, _, change, _) in MISTAKES.items() if change])
def test_a_mistake_in_a_further_column_is_doubted(name, use):
    code, _, change, spec = MISTAKES[name]
    table = harmful(400).with_columns(further="generic")
    assert not audit(table, **spec, **FURTHER[use]).doubts
    result = audit(table.with_columns(further=change(pl.col("further"))), **spec, **FURTHER[use])
    assert_doubted(result, code)
    assert all("`further`" in doubt.detail for doubt in result.doubts)


@pytest.mark.parametrize("use", FURTHER)
def test_a_further_column_of_classes_for_the_other_label(use):
    table = as_classes(harmful(400)).with_columns(further=1 - pl.col("generic"))
    assert_doubted(audit(table, **FURTHER[use]), "worse_than_chance")


def test_a_model_may_be_worse_than_chance_for_those_who_misreport():
    table = harmful(400).with_columns(g=pl.int_range(400) < 40)
    table = table.with_columns(
        further=pl.when("g").then("generic").otherwise(1 - pl.col("generic"))
    )
    envy = {"columns": {"further": {"g": True}}}
    assert not audit(table, metric="brier", envy=envy).doubts


def test_grave_harm_to_a_group_is_no_mistake_in_its_envy_column():
    table = harmful(2000).with_columns(g=pl.int_range(2000) < 60)
    harm = pl.when("g").then(1 - pl.col("generic")).otherwise("generic")
    table = table.with_columns(personalized=harm, further=harm)
    assert not audit(table, metric="brier", envy={"columns": {"further": {"g": True}}}).doubts


@pytest.mark.parametrize("models", [{}, dict.fromkeys(BOTH)])
@pytest.mark.parametrize("name", ["other class", "confidence"])
def test_a_mistake_in_the_score_of_the_trade_off(name, models):
    code, _, change, _ = MISTAKES[name]
    table = as_classes(harmful(400).with_columns(risk="generic"))
    spec = {"columns": models, "tradeoff": {"score": "risk", "gammas": [1]}}
    assert not audit(table, **spec).doubts
    result = audit(table.with_columns(risk=change(pl.col("risk"))), **spec)
    assert codes(result)[0] == code
    assert "`risk`" in result.summary


@pytest.mark.parametrize("name", ["label -9", "per cent", "other class", "threshold in per cent"])
def test_every_format_and_a_sum_of_tallies_give_the_same_doubts(name, tmp_path):
    _, table, spec = mistaken(name, 40)
    table = table.with_columns(pl.col(pl.Float64).round(9))  # a workbook keeps only 16 digits
    expected = audit(table, **spec).doubts
    for writer in WRITERS.values():
        (tmp_path / "table").write_bytes(writer(table.rows(), table.columns))
        assert audit(tmp_path / "table", **spec).doubts == expected
    parts = [bop_audit.make_tally(part, groups="g", **spec) for part in table.iter_slices(3)]
    assert audit(sum(parts), **spec).doubts == expected


@MODELS
def test_classes_for_the_other_label(models):
    table = as_classes(harmful()).with_columns(**{model: 1 - pl.col(model) for model in models})
    assert_doubted(audit(table), "worse_than_chance")


def test_a_weak_model_that_is_reversed_shows_by_going_against_the_other():
    rng = np.random.default_rng(3)
    label = np.arange(40) % 2
    score = 0.45 + 0.08 * label + rng.normal(0, 0.1, 40)
    table = pl.DataFrame({"g": ["a"] * 40, "label": label, "generic": 1 - score})
    assert not audit(
        table, metric="auc", columns={"generic": None, "personalized": "generic"}
    ).doubts
    assert_doubted(audit(table.with_columns(personalized=score), metric="auc"), "worse_than_chance")


def test_shifted_codes_among_several_classes():
    label = np.arange(60) % 3
    table = {
        "g": ["a"] * 60,
        "label": label,
        "generic": (label + 1) % 3,
        "personalized": label.clip(1),
    }
    assert_doubted(audit(table), "worse_than_chance")


def test_a_class_column_cut_like_a_score():
    table = as_classes(harmful(), ["generic"]).with_columns(pl.col("personalized") * 10)
    assert_doubted(result := audit(table, threshold=5), "threshold_scale")
    assert "`generic` holds only 0 and 1" in result.summary
    assert not audit(table, threshold={"generic": 0.5, "personalized": 5}).doubts


@pytest.mark.parametrize("metric", ["auc", "brier", "log_loss"])
def test_predicted_classes_against_probabilities(metric):
    assert_doubted(audit(as_classes(harmful(), ["generic"]), metric=metric), "classes_as_scores")


@pytest.mark.parametrize("classes", [None, [-1, 0, 1]])
def test_a_placeholder_class(classes):
    table = as_classes(harmful())
    table = table.with_columns(in_some_rows(-1, name).alias(name) for name in ("label", *BOTH))
    assert_doubted(audit(table, classes=classes), "placeholder")


def amounts(rows=40):
    rng = np.random.default_rng(1)
    mean = rng.uniform(100, 300, rows)
    noisy = {name: mean + rng.normal(0, 20, rows) for name in ("label", *BOTH)}
    return pl.DataFrame({"g": ["a"] * rows, **noisy})


@MODELS
@pytest.mark.parametrize("change", [pl.Expr.log, lambda x: x * 1000, lambda x: (x - 200) / 60])
def test_amounts_in_another_unit(change, models):
    assert_doubted(
        audit(amounts().with_columns(change(pl.col(models))), **SQUARED), "prediction_scale"
    )


@pytest.mark.parametrize("code", [-999, 99999])
def test_a_row_of_nines_among_amounts(code):
    result = audit(amounts().with_columns(label=in_some_rows(code, LABEL)), **SQUARED)
    assert_doubted(result, "label_coding")
    assert str(code) in result.summary


def test_log_likelihoods_as_losses():
    assert_doubted(
        audit(harmful().with_columns(pl.col(BOTH).log()), metric="loss"), "loss_is_a_score"
    )


@pytest.mark.parametrize(
    ("name", "values", "code"),
    [
        ("id", np.arange(400) % 7, "count_is_an_id"),
        ("patient", np.arange(400) + 5000, "count_is_an_id"),
        ("patient", np.random.default_rng(0).choice(10**6, 400, replace=False), "count_is_an_id"),
        ("finalwgt", np.arange(400) % 9 * 1000 + 500, "count_is_a_weight"),
        ("n", np.random.default_rng(0).geometric(0.002, 400), None),
    ],
)
def test_a_count_that_counts_nobody(name, values, code):
    table = as_classes(harmful(400)).with_columns(**{name: values})
    assert codes(audit(table, columns={"count": name})) == [code] * bool(code)


def test_a_grouped_table_whose_count_is_called_weight_is_certified_with_a_caution():
    table = as_classes(harmful(400)).group_by(pl.all()).len("weight")
    result = audit(table, columns={"count": "weight"})
    assert (result.verdict, result.doubts) == ("certified", [])
    assert "named like a sampling weight" in result.summary


def under_a_policy(table, **spec):
    spec = parse_spec({"groups": ["g"], "policy": "gate", "required_gain": -0.2} | spec)
    return run_audit(table, spec, local_limits(None)).result


def test_under_a_policy_a_model_is_not_compared_with_itself():
    twice = {"columns": {"generic": "personalized"}, "threshold": 0.5}
    assert audit(harmful(), **twice).verdict == "certified"
    assert_doubted(under_a_policy(harmful(), **twice), "same_predictions")
    copied = harmful().with_columns(generic="personalized")
    assert_doubted(under_a_policy(copied, threshold=0.5), "same_predictions")
    assert under_a_policy(as_classes(copied)).verdict == "certified"


def test_ids_that_could_not_all_be_checked():
    table = harmful().with_row_index("id")
    spec = {"threshold": 0.5, "columns": {"subject": "id"}, "require_subject": True}
    assert audit(table, **spec).verdict == "certified"
    assert_doubted(
        audit(table.with_columns(id=in_some_rows(None, "id")), **spec), "unchecked_subjects"
    )
    tally = bop_audit.make_tally(table, groups="g", **spec)
    assert_doubted(audit(tally + tally, **spec), "unchecked_subjects")


def test_a_doubt_is_overruled_on_the_record():
    code, table, spec = mistaken("threshold in per cent", 40)
    assert audit(table, **spec, accept_doubts=["placeholder"]).verdict == "inconclusive"
    result = audit(table, **spec, accept_doubts=[code])
    assert result.verdict == "certified"
    assert all(doubt.accepted for doubt in result.doubts)
    assert f"overruled a doubt about the input (`{code}`)" in result.summary
    assert "A doubt that the submitter overruled" in result.report(min_group_size=5)


@pytest.mark.parametrize("form", ["html", "markdown"])
@pytest.mark.parametrize("least", [0, 5])
def test_a_report_opens_with_the_doubt(form, least):
    _, table, spec = mistaken("per cent", 40)
    report = audit(table, **spec).report(format=form, min_group_size=least)
    assert "Check the input before you decide" in report
    assert ("like per cent or log-odds" in report) == (not least)


def test_a_rare_outcome_that_nobody_predicts_is_honest_and_in_the_summary():
    result = audit(harmful().with_columns(pl.col(BOTH) / 10), threshold=0.5)
    assert not result.doubts
    assert "the negative class for everybody" in result.summary


@pytest.mark.parametrize("kind", KINDS)
def test_honest_synthetic_tables(kind):
    assert false_doubts(kind, 15) == {}


SCORES = {"generic": "generic_score", "personalized": "personalized_score"}
QUESTIONS = [
    {"threshold": 0.5},
    {"metric": "net_benefit", "threshold": 0.15},
    *({"metric": name} for name in ("auc", "brier", "squared_error")),
]


@pytest.mark.parametrize(
    ("table", "specs"),
    [
        ("adult", [{}, *({"columns": SCORES} | each for each in QUESTIONS)]),
        ("adult_envy", [{}]),
        (
            "adult_scores",
            [
                {
                    "columns": {"generic": None, "personalized": "score", "count": "count"},
                    "threshold": 0.5,
                }
            ],
        ),
        ("student", [SQUARED, {"metric": "absolute_error"}]),
        ("oulad", [{}]),
        ("nhanes_diabetes", QUESTIONS),
        ("nhanes2_survey", QUESTIONS),
    ],
)
def test_honest_real_tables(shared, table, specs):
    path, groups = shared / "data" / f"{table}.csv", "race" if "nhanes" in table else "sex"
    assert [audit(path, groups=groups, **spec).doubts for spec in specs] == [[]] * len(specs)


def test_the_example_is_honest():
    assert bop_audit.audit(ROOT / "examples" / "screening.csv", groups="sex").doubts == []


@pytest.mark.parametrize(
    ("folder", "named"),
    [
        ("brier-labels-1-2", "`positive_label`"),
        ("brier-percent-scores", "per cent"),
        ("brier-missing-code-in-label", "-9"),
        ("scores-of-the-other-class", "another class"),
        ("confidence-of-predicted-class", "confidence in the predicted class"),
        ("threshold-outside-scores", "`threshold` of 50"),
        ("threshold-on-class-column", "`generic`"),
    ],
)
def test_reported_mistakes(shared, folder, named):
    spec = json.loads((shared / "faults" / folder / "spec.json").read_text())
    result = bop_audit.audit(shared / "faults" / folder / "table.csv", **spec)
    assert result.verdict == "inconclusive"
    assert named in result.doubts[0].detail
    assert result.summary.startswith(result.doubts[0].detail)
