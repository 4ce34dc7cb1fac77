"""Long form, class probabilities, amounts, guards on other columns, and queries."""

import sqlite3

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import metrics

from bop_audit import AuditError, Tally, audit, make_tally

N, CLASSES = 1500, ["fox", "cat", "dog"]
RANDOM = np.random.default_rng(1)
GROUP, WEIGHT = RANDOM.choice(["a", "b"], N), RANDOM.uniform(1, 3, N)
MODELS = "generic", "personalized"


def refusal(table, **spec):
    with pytest.raises(AuditError) as refused:
        audit(table, groups="g", **spec)
    return refused.value


def figures(result):
    return pytest.approx([x for g in result.groups for x in (g.rows, g.gain, g.lower, g.upper)])


def assert_risks(result, risk):
    assert len(result.groups) == 2
    for line in result.groups:
        expected = [risk(line.group["g"] == GROUP, model) for model in MODELS]
        assert [line.generic_risk, line.personalized_risk] == pytest.approx(expected, abs=1e-9)


def assert_parts_add_up(table, **spec):
    parts = [make_tally(p, groups="g", **spec).to_bytes() for p in (table[:600], table[600:])]
    total = sum(map(Tally.from_bytes, parts))
    assert figures(audit(total, **spec)).expected == figures(audit(table, groups="g", **spec))
    return total


WIDE = pl.DataFrame(
    {
        "id": np.arange(N),
        "g": GROUP,
        "w": WEIGHT,
        "person": np.arange(N) // 3,
        "label": (LABEL := RANDOM.integers(0, 2, N)),
        "generic": RANDOM.beta(2 + LABEL, 3 - LABEL),
        "personalized": RANDOM.beta(2 + 2 * LABEL, 4 - 2 * LABEL),
        "slow_generic": RANDOM.uniform(0, 100, N),
        "slow_personalized": RANDOM.uniform(50, 200, N),
    }
)
LONG = pl.concat(
    WIDE.select("id", "g", "w", "person", "label", model=pl.lit(name), p=role, ms=f"slow_{role}")
    for role, name in zip(MODELS, ("v1", "v2"), strict=True)
)
ARMS = {"join_on": "id", "arms": {"generic": "v1", "personalized": "v2"}}
BY_ARM = {"arm": "model", "value": "p"}


@pytest.mark.parametrize(
    ("columns", "spec"),
    [
        ({}, {"metric": "brier", "calibration": True}),
        ({}, {"metric": "auc"}),
        ({}, {"metric": "squared_error"}),
        ({}, {"metric": "score", "value_range": [0, 1]}),
        ({}, {"threshold": {"generic": 0.4, "personalized": 0.6}, "guards": [{"metric": "fnr"}]}),
        ({"weight": "w"}, {"metric": "brier"}),
        ({"subject": "id"}, {"metric": "brier"}),
        ({"subject": "person"}, {"metric": "brier", "repeats": "average"}),
    ],
)
def test_long_form_reads_like_the_wide_table(columns, spec, tmp_path):
    LONG.sample(fraction=1, shuffle=True, seed=0).write_csv(tmp_path / "long.csv")
    found = audit(tmp_path / "long.csv", groups="g", columns=columns | BY_ARM, **ARMS, **spec)
    assert figures(found).expected == figures(audit(WIDE, groups="g", columns=columns, **spec))


def test_long_tallies_add_up_and_remember_their_spec():
    total = assert_parts_add_up(LONG.sort("id"), columns=BY_ARM, metric="brier", **ARMS)
    assert audit(total).data.rows == N


def test_other_arms_are_left_out_and_counted():
    more = pl.concat([LONG, LONG[:7].with_columns(model=pl.lit("v0"))])
    result = audit(more, groups="g", columns=BY_ARM, metric="brier", **ARMS)
    assert "7 rows" in next(w.detail for w in result.warnings if w.code == "other_arms")


def changed(column, value):
    is_first = pl.int_range(pl.len()) == 0
    return LONG.with_columns(pl.when(is_first).then(value).otherwise(column).alias(column))


@pytest.mark.parametrize(
    ("table", "code", "words"),
    [
        (changed("label", 1 - pl.col("label")), "pair_disagrees", "label"),
        (changed("g", pl.lit("c")), "pair_disagrees", "same item"),
        (LONG[1:], "missing_values", "generic model"),
        (pl.concat([LONG, LONG[:1]]), "repeated_id", "within one arm"),
        (LONG.with_columns(pl.col("model").replace("v2", "new")), "unknown_arm", "new"),
        (changed("id", None), None, "id"),
    ],
)
def test_ambiguous_long_form_is_refused(table, code, words):
    error = refusal(table, columns=BY_ARM, metric="brier", **ARMS)
    assert words in error.detail
    assert code in (None, error.code)


def test_a_long_table_is_shown_its_spec():
    assert '"join_on"' in refusal(LONG, metric="brier").detail
    assert '"allocation"' in refusal(LONG, metric="score", columns=BY_ARM).detail


@pytest.mark.parametrize("metric", ["brier", "score", "error"])
@pytest.mark.parametrize("more", [{}, {"repeats": "average", "columns": {"subject": "person"}}])
def test_a_guard_on_other_columns_equals_their_own_audit(metric, more):
    own = {role: f"slow_{role}" for role in MODELS}
    guard = {"metric": "loss", "value_range": [0, 200], "metric_name": "latency"}
    spec = {"metric": metric, "threshold": 0.5 if metric == "error" else None, **more}
    result = audit(WIDE, groups="g", guards=[guard | {"columns": own}], **spec)
    alone = audit(WIDE, groups="g", **guard, **more | {"columns": more.get("columns", {}) | own})
    assert (result.guards[0].estimate, result.guards[0].lower) == pytest.approx(
        (alone.bop.estimate, alone.bop.lower)
    )
    assert result.verdict == "violated"
    assert "latency" in result.headline + result.summary


def test_a_guard_in_long_form_keeps_its_promise():
    guard = {"metric": "loss", "columns": {"value": "ms"}, "value_range": [0, 200]}
    spec = {"columns": BY_ARM, "metric": "score", **ARMS}
    assert audit(LONG, groups="g", guards=[guard], **spec).guards[0].verdict == "violated"
    assert (
        refusal(LONG, guards=[guard | {"value_range": [0, 150]}], **spec).code
        == "beyond_value_range"
    )
    assert refusal(changed("ms", None), guards=[guard], **spec).code == "missing_values"


def test_a_metrics_name_stays_text():
    result = audit(WIDE, groups="g", metric="score", metric_name="<b>[x](y)|")
    assert "<b>[x]" not in result.report() + result.report(format="markdown")


KIND = RANDOM.integers(0, 3, N)
ANIMAL = np.array(CLASSES)[KIND]
CHANCES = {
    role: np.array([RANDOM.dirichlet(1 + skill * np.eye(3)[k]) for k in KIND])
    for role, skill in zip(MODELS, (1, 2), strict=True)
}
LISTS = {"g": GROUP, "w": WEIGHT, "person": np.arange(N) // 3, "label": ANIMAL, **CHANCES}
MAPPED = {role: {name: f"{role}_{name}" for name in CLASSES} for role in MODELS}
SPREAD = (
    pl.DataFrame(LISTS)
    .drop(MODELS)
    .with_columns(
        pl.Series(MAPPED[role][name], CHANCES[role][:, at])
        for role in MODELS
        for at, name in enumerate(CLASSES)
    )
)
OF_CLASSES = {
    "error": lambda y, p, w: 1 - metrics.accuracy_score(y, p.argmax(axis=1), sample_weight=w),
    "brier": lambda y, p, w: metrics.brier_score_loss(y, p, sample_weight=w),
    "log_loss": lambda y, p, w: metrics.log_loss(y, p, sample_weight=w),
    "fnr": lambda y, p, w: 1 - metrics.recall_score(y == 1, p.argmax(axis=1) == 1, sample_weight=w),
    "fpr": lambda y, p, w: 1 - metrics.recall_score(y != 1, p.argmax(axis=1) != 1, sample_weight=w),
    "auc": lambda y, p, w: 1 - metrics.roc_auc_score(y == 1, p[:, 1], sample_weight=w),
}


@pytest.mark.parametrize("metric", OF_CLASSES)
@pytest.mark.parametrize("weight", [None, "w"])
def test_several_classes_equal_scikit_learn(metric, weight):
    result = audit(
        SPREAD, groups="g", metric=metric, positive_label="cat", columns=MAPPED | {"weight": weight}
    )
    assert_risks(
        result,
        lambda at, role: OF_CLASSES[metric](KIND[at], CHANCES[role][at], weight and WEIGHT[at]),
    )
    assert not result.doubts
    assert "<html" in result.report()


@pytest.mark.parametrize("form", ["arrays", "pandas", "parquet", "json", "jsonl", "csv"])
def test_a_list_of_probabilities_reads_like_columns(form, tmp_path):
    frame = pl.DataFrame(LISTS).with_columns(pl.col(MODELS).arr.to_list())
    table = (
        LISTS
        if form == "arrays"
        else frame.to_pandas()
        if form == "pandas"
        else tmp_path / f"t.{form}"
    )
    write = {"parquet": frame.write_parquet, "json": frame.write_json, "jsonl": frame.write_ndjson}
    write["csv"] = pd.DataFrame(frame.to_dict(as_series=False)).to_csv
    if form in write:
        write[form](table)
    found = audit(table, groups="g", metric="brier", classes=CLASSES)
    assert figures(found).expected == figures(
        audit(SPREAD, groups="g", metric="brier", columns=MAPPED)
    )
    assert (found.bop.reach, found.guaranteed) == (2, True)


@pytest.mark.parametrize(
    "guard",
    [
        {"metric": "fnr"},
        {"metric": "fnr", "threshold": 0.3},
        {"metric": "auc"},
        {"metric": "brier"},
    ],
)
def test_log_loss_of_several_classes_takes_guards(guard):
    spec = {"groups": "g", "columns": MAPPED, "positive_label": "cat"}
    result = audit(SPREAD, metric="log_loss", guards=[guard], **spec)
    assert result.bop.estimate == pytest.approx(
        audit(SPREAD, metric="log_loss", **spec).bop.estimate
    )
    assert result.guards[0].estimate == pytest.approx(audit(SPREAD, **guard, **spec).bop.estimate)


def test_several_classes_add_up_and_average():
    assert_parts_add_up(SPREAD, metric="log_loss", columns=MAPPED)
    people = SPREAD.with_columns(person=pl.int_range(N))
    averaged = audit(
        pl.concat([people, people[:99]]),
        groups="g",
        metric="brier",
        repeats="average",
        columns=MAPPED | {"subject": "person"},
    )
    assert figures(averaged).expected == figures(
        audit(SPREAD, groups="g", metric="brier", columns=MAPPED)
    )


def test_two_columns_of_probabilities_are_the_binary_case():
    both = {role: np.c_[WIDE[role], 1 - WIDE[role]] for role in MODELS}
    found = audit({"g": GROUP, "label": LABEL, **both}, groups="g", metric="brier", classes=[1, 0])
    assert figures(found).expected == figures(audit(WIDE, groups="g", metric="brier"))


@pytest.mark.parametrize(
    ("change", "spec", "words"),
    [
        ({}, {"classes": None}, "order in `classes`"),
        ({}, {"classes": [*CLASSES, "owl"]}, "each of the 4"),
        ({}, {"classes": ["fox", "cat", "owl"]}, "one of the classes"),
        ({}, {"metric": "auc"}, "positive_label"),
        ({"generic": CHANCES["generic"] * 0.9}, {}, "add up to 1"),
        ({"generic": CHANCES["generic"][:, 0]}, {}, "list of 3"),
    ],
)
def test_ambiguous_probabilities_are_refused(change, spec, words):
    assert words in refusal(LISTS | change, **{"metric": "brier", "classes": CLASSES} | spec).detail


MEAN = RANDOM.gamma(2, 0.2, N)
CLAIMS = pl.DataFrame(
    {
        "g": GROUP,
        "w": WEIGHT,
        "label": RANDOM.poisson(MEAN),
        "generic": MEAN / 4,
        "personalized": MEAN,
    }
)


@pytest.mark.parametrize("spec", [{}, {"power": 1.5}, {"power": 2}, {"quantile": 0.9}])
@pytest.mark.parametrize("weight", [None, "w"])
def test_amounts_equal_scikit_learn(spec, weight):
    table = CLAIMS.with_columns(pl.col("label") + 0.5 * (spec.get("power") == 2))

    def risk(at, role):
        given = table["label"].to_numpy()[at], table[role].to_numpy()[at]
        if "quantile" in spec:
            return metrics.mean_pinball_loss(*given, alpha=0.9, sample_weight=weight and WEIGHT[at])
        return metrics.mean_tweedie_deviance(
            *given, power=spec.get("power", 1), sample_weight=weight and WEIGHT[at]
        )

    spec = {
        "metric": "pinball" if "quantile" in spec else "deviance",
        "columns": {"weight": weight},
        **spec,
    }
    assert_risks(audit(table, groups="g", **spec), risk)
    assert audit(assert_parts_add_up(table, **spec)).bop.estimate == pytest.approx(
        audit(table, groups="g", **spec).bop.estimate
    )


def test_pinball_has_a_limit_within_a_range():
    result = audit(CLAIMS, groups="g", metric="pinball", quantile=0.2, value_range=[0, 20])
    assert (result.bop.reach, result.guaranteed) == (pytest.approx(16), True)


def test_amounts_are_totalled_by_group():
    result = audit(CLAIMS, groups="g", metric="deviance", calibration=True)
    for line in result.groups:
        rows = CLAIMS.filter(g=line.group["g"])
        for totals in line.calibration:
            assert (totals.observed, totals.expected) == pytest.approx(
                (rows["label"].sum(), rows[totals.model].sum())
            )
    assert "Observed" in result.report()


def test_absolute_error_on_rare_claims_names_deviance():
    assert "`deviance`" in audit(CLAIMS, groups="g", metric="absolute_error").summary


def test_deviance_needs_positive_predictions():
    assert refusal(CLAIMS.with_columns(generic=0), metric="deviance").code == "not_positive"
    assert refusal(CLAIMS, metric="deviance", power=2).code == "not_positive"
    assert "max_difference" in refusal(CLAIMS, metric="deviance", value_range=[0, 9]).detail


def test_a_cursor_and_a_stream_read_like_the_table():
    expected = figures(audit(WIDE, groups="g", metric="brier"))
    with sqlite3.connect(":memory:") as database:
        WIDE.to_pandas().to_sql("people", database)
        cursor = database.execute("select * from people")
        assert figures(audit(cursor, groups="g", metric="brier")).expected == expected
        gap = database.execute(
            "select g, nullif(id, 5) * 0 + label label, generic, personalized from people"
        )
        assert refusal(gap, metric="brier").faults[0].rows == [6]
    database.close()
    stream = pa.RecordBatchReader.from_batches(
        WIDE.to_arrow().schema, WIDE.to_arrow().to_batches(100)
    )
    assert figures(audit(stream, groups="g", metric="brier")).expected == expected


@pytest.mark.full
def test_a_duckdb_relation_is_a_table():
    import duckdb

    found = audit(duckdb.from_arrow(WIDE.to_arrow()).filter("id >= 0"), groups="g", metric="brier")
    assert figures(found).expected == figures(audit(WIDE, groups="g", metric="brier"))


@pytest.mark.parametrize("metric", ["squared_error", "pinball", "loss", "score"])
def test_a_metric_on_amounts_refuses_the_probabilities_of_classes(metric):
    chances = np.full((N, 3), 1 / 3)
    table = {"g": GROUP, "label": np.arange(N) % 3, "generic": chances, "personalized": chances}
    spec = {"quantile": 0.5} if metric == "pinball" else {}
    refused = refusal(table, metric=metric, classes=[0, 1, 2], positive_label=1, **spec)
    assert f"`{metric}` takes no probabilities of classes" in refused.detail


def test_a_guard_that_shares_a_column_is_called_a_guard():
    guard = {"metric": "loss", "columns": {"generic": "label", "personalized": "slow_generic"}}
    assert "two roles, label and guard:" in refusal(WIDE, metric="brier", guards=[guard]).detail
