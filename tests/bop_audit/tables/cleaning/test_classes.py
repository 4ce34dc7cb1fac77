import polars as pl
import pytest

from tests.bop_audit.tables.tables import (
    CLEAN,
    HEADER,
    MAIN_FORMATS,
    ROWS,
    WRITERS,
    as_csv,
    as_frame,
    audit,
    counted,
    outcomes,
    refused,
    result,
    send,
    warnings,
    written,
)

TEXT = outcomes(["cat", "dog", "dog"], ["cat", "cat", "dog"], ["cat", "dog", "dog"])


def recoded(labels, predictions):
    return [[g, labels[y], predictions[a], predictions[b]] for g, y, a, b in ROWS]


@pytest.mark.parametrize("form", MAIN_FORMATS)
@pytest.mark.parametrize(
    "labels",
    [(0.0, 1.0), ("0", "1"), (False, True), ("FALSE", "TRUE"), ("no", " yes"), ("N", "Y"), "ft"],
)
def test_every_way_to_say_yes_and_no_gives_one_result(form, labels):
    data = WRITERS[form](recoded(labels, (0, 1)), HEADER)
    assert result(data) == result(ROWS)


def test_spellings_of_yes_and_no_may_be_mixed_in_a_column():
    labels = [1, 1.0, "1", True, "TRUE", "yes", "Y", "1.00e+00", 0, False, "no", "N", "-0.0"]
    data = WRITERS["json columns"](outcomes(labels, [1] * 8 + [0] * 5), HEADER)
    assert result(data)["groups"][0]["generic_risk"] == 0


def test_f_beside_digits_is_not_taken_for_false():
    refused(send(outcomes([0, 1, "F"], [0, 1, 0])), "class_mismatch", rows=[3])


def test_minus_one_and_one_are_two_classes_with_one_positive():
    found = audit(recoded((-1, 1), (-1.0, 1.0)), metric="fnr")
    assert found["input"]["positive_label"] == "1"
    assert counted(found["result"]) == {"F": (2, 1, 0), "M": (1, 0, 1)}


@pytest.mark.parametrize(
    ("labels", "predictions", "sets"),
    [
        ([-1, 1], [0, 1], ["{`-1`, `1`}", "{`0`, `1`}"]),
        ([1, 2], [0, 1], ["{`1`, `2`}", "{`0`, `1`}"]),
        ([0, 1], [-1, 1], ["{`0`, `1`}", "{`-1`, `1`}"]),
        (["a", "b", "b"], ["a", "b", "c"], ["`c`"]),
        ([0, 1, "pending"], [0, 1, 1], ["`pending`"]),
        ([0, 1, 2], ["no", "yes", "no"], ["`2`"]),
        ([1, 2, 3], [0, 1, 2], ["{`1`, `2`, `3`}", "{`0`, `1`, `2`}"]),
        (["a", "b", "c"], ["x", "x", "x"], ["{`x`}"]),
    ],
)
def test_labels_and_predictions_in_different_codes_are_refused(labels, predictions, sets):
    refused(send(outcomes(labels, predictions)), "class_mismatch", "`classes`", *sets)


def test_one_model_in_other_codes_is_refused():
    reply = send(outcomes([1, 2, 3], [1, 2, 3], [0, 1, 2]))
    refused(reply, "class_mismatch", column="personalized", rows=[1])


def test_listing_the_classes_settles_the_doubt():
    rows = outcomes([0, 1, 2], [0, 0, 0], [0, 1, 1])
    assert counted(result(rows, classes=[0, 1, 2])) == {"F": (3, 1, 0)}
    refused(send(rows, classes=[0, 1]), "unknown_class", column="label", rows=[3])


def test_with_many_classes_one_sided_oddities_are_warned_of():
    found = result(outcomes("abc", "abb"))
    assert "`c`" in warnings(found)["label_never_predicted"]
    found = result(outcomes("abcc", "abcd"))
    assert "`d`" in warnings(found)["prediction_never_a_label"]


@pytest.mark.parametrize("size", [2, 3000])
def test_scores_without_a_threshold_are_never_rounded(size):
    rows = outcomes([1] * size, [1] * size, [0.73 + at / 1e5 for at in range(size)])
    reply = send(rows)
    refused(reply, "scores_as_classes", "`threshold`", "0.73", column="personalized")
    assert reply.faults[0].rows[0] == 1


@pytest.mark.parametrize("form", MAIN_FORMATS)
def test_a_score_at_the_threshold_predicts_the_positive_class(form):
    data = WRITERS[form](outcomes([0, 1, 1], [0.79, 0.8, 0.81]), HEADER)
    assert result(data, threshold=0.8)["groups"][0]["generic_risk"] == 0
    flipped = result(data, threshold=0.8, positive_label=0)
    assert flipped["groups"][0]["generic_risk"] == 1


def test_scores_on_another_scale_than_the_threshold_are_warned_of():
    assert "score_scale" in warnings(result(outcomes([0, 1], [20, 80]), threshold=0.5))


def test_classes_ignore_case_and_outer_spaces():
    rows = outcomes(["cat", "Cat ", "101"], ["Cat ", "cat", "101.0"])
    found = audit(rows, positive_label="CAT")
    assert found["input"]["positive_label"] == "cat"
    assert found["result"]["groups"][0]["generic_risk"] == 0
    assert found["result"]["parity"] is not None


def test_listed_classes_may_differ_only_in_case():
    found = result(outcomes(["Aa", "aa"], ["aa", "aa"]), classes=["Aa", "aa"])
    assert found["groups"][0]["generic_risk"] == 0.5


def test_two_text_classes_need_a_positive_label_only_for_entropy_and_parity():
    found = result(TEXT)
    assert (counted(found), found["entropy"], found["parity"]) == ({"F": (3, 1, 0)}, None, None)
    assert any("positive_label" in detail for detail in warnings(found).values())
    assert counted(result(TEXT, metric="fnr", positive_label="dog")) == {"F": (2, 1, 0)}


@pytest.mark.parametrize(
    "spec", [{"metric": "fpr"}, {"metric": "fnr"}, {"guards": [{"metric": "fnr"}]}]
)
def test_rates_need_two_classes_and_a_positive_one(spec):
    refused(send(TEXT, **spec), "positive_label_required", "`positive_label`")
    refused(send(outcomes("aabbc", "aabbc"), **spec), "needs_two_classes", rows=[5])


@pytest.mark.parametrize("spec", [{"threshold": 0.5}, {"metric": "log_loss"}])
def test_scores_need_a_positive_label(spec):
    refused(send(outcomes("ab", [0.1, 0.9]), **spec), "positive_label_required")


@pytest.mark.parametrize(
    "spec", [{"positive_label": "bird"}, {"entropy": {"favorable_label": "bird"}}]
)
def test_a_named_class_must_be_one_of_those_seen(spec):
    refused(send(TEXT, **spec), "unknown_class", "`bird`", "`cat`, `dog`")


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (outcomes([0, 1], [0, 0], [1, 1]), (2, 1, 1)),
        (outcomes("ab", "aa"), (2, 0, 0)),
        (outcomes([1], [0], [1]), (1, 1, 0)),
        (outcomes("a", "b", "a"), (1, 1, 0)),
    ],
)
def test_one_predicted_class_or_one_row_is_a_valid_audit(rows, expected):
    assert counted(result(rows)) == {"F": expected}


def test_identical_models_are_warned_of():
    assert "identical_models" in warnings(result(outcomes([0, 1], [1, 1])))


@pytest.mark.parametrize("gap", ["", " ", "null", "NaN", "NA", "N/A", "#N/A"])
@pytest.mark.parametrize("threshold", [None, 0.5])
def test_missing_values_are_refused_with_their_count_and_rows(gap, threshold):
    reply = send([*ROWS, *[["M", 1, gap, 1]] * 7], threshold=threshold)
    refused(
        reply, "missing_values", "7 rows", "on_missing", column="generic", rows=[6, 7, 8, 9, 10]
    )


@pytest.mark.parametrize("gap", [None, float("nan")])
def test_typed_gaps_are_missing(gap):
    frame = as_frame().with_columns(label=pl.Series([1, gap, 1, 1, 0], dtype=pl.Float64))
    refused(send(written(frame)), "missing_values", column="label", rows=[2])


def test_na_is_a_class_when_listed():
    found = result(outcomes(["NA", "EU"], ["NA", "NA"]), classes=["NA", "EU"])
    assert found["groups"][0]["generic_risk"] == 0.5


@pytest.mark.parametrize("form", MAIN_FORMATS)
def test_dropped_rows_are_counted_by_group_and_by_kind(form):
    gaps = [["F", None, 1, 1], ["M", 1, None, 1], ["M", 1, 1, None], ["X", None, None, 1]]
    found = result(WRITERS[form](ROWS + gaps, HEADER), on_missing="drop")
    dropped = {group["group"]["g"]: group["rows_dropped"] for group in found["groups"]}
    assert dropped == {"F": 1, "M": 2, "X": 1}
    assert counted(found).items() >= CLEAN.items()
    assert (found["data"]["rows"], found["data"]["rows_dropped"]) == (5, 4)
    assert "2 rows" in warnings(found)["dropped_missing_labels"]
    assert "2 rows" in warnings(found)["dropped_missing_predictions"]


def test_dropping_every_row_is_refused():
    refused(send(outcomes([""], [1]), on_missing="drop"), "no_rows")


@pytest.mark.parametrize("value", ["inf", "-Infinity", "high", "1e999", "73%", "1 000"])
@pytest.mark.parametrize("spec", [{"threshold": 0.5}, {"metric": "squared_error"}])
def test_infinity_or_text_in_a_numeric_column_is_refused(value, spec):
    reply = send(outcomes([0, 1], [0.5, value]), **spec)
    refused(reply, "not_a_number", value, column="generic", rows=[2])


@pytest.mark.parametrize("value", ["inf", "twelve", "1e200"])
def test_a_regression_label_must_be_a_number(value):
    reply = send(outcomes([1.5, 2, 7, value], [1] * 4), metric="squared_error")
    refused(reply, "not_a_number", column="label", rows=[4])


@pytest.mark.parametrize("value", [-0.01, 1.01])
@pytest.mark.parametrize(
    "spec",
    [
        {"metric": "log_loss"},
        {"metric": "squared_error", "positive_label": 0},
        {"threshold": 0.5, "tradeoff": {"score": "generic"}},
    ],
)
def test_a_probability_outside_zero_to_one_is_refused(value, spec):
    reply = send(outcomes([0, 1, 1], [0, 1, value]), **spec)
    refused(reply, "not_a_probability", column="generic", rows=[3])


def with_counts(*counts, name="n"):
    return as_csv([[*row, n] for row, n in zip(ROWS, counts, strict=True)], [*HEADER, name])


@pytest.mark.parametrize("count", [-1, 0.5, "", "NaN", "inf", "many", "1,000", "1.000"])
def test_a_count_must_be_a_whole_number_of_people(count):
    reply = send(with_counts(1, 1, count, 1, 1), columns={"count": "n"})
    refused(reply, "invalid_count", "`columns.weight`", column="n", rows=[3])


def test_counts_multiply_and_zero_adds_nothing():
    data = with_counts("2.0", "1e3", " 5", 0, 0) + b"X,pending,,1,0\n"
    assert counted(result(data, columns={"count": "n"})) == {"F": (1007, 2, 0)}


@pytest.mark.parametrize("name", ["count", "n", "N"])
def test_an_unused_count_column_is_warned_of(name):
    found = result(with_counts(9, 9, 9, 9, 9, name=name))
    assert counted(found) == CLEAN
    assert "columns.count" in warnings(found)["unused_count_column"]


def test_subjects_may_be_raw_bytes():
    frame = as_frame().with_columns(id=pl.Series([b"\xff", b"\xfe", b"\0", b" ", b"\xff"]))
    refused(send(written(frame), columns={"subject": "id"}), "repeated_subject", rows=[5])


@pytest.mark.parametrize("form", MAIN_FORMATS)
def test_a_repeated_subject_is_refused(form):
    def table(*ids):
        return WRITERS[form]([[*r, i] for r, i in zip(ROWS, ids, strict=True)], [*HEADER, "id"])

    spec = {"columns": {"subject": "id"}}
    reply = send(table("a", "b", "a ", "c", "a"), **spec)
    refused(reply, "repeated_subject", "2 rows", column="id", rows=[3, 5])
    found = result(table("1", "01", "a", None, ""), **spec)
    assert counted(found) == CLEAN
    assert "2 rows" in warnings(found)["missing_subjects"]
