import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from bop_audit import AuditError, audit, make_tally

SHARED = Path(__file__).parents[4] / "shared"
SPEC = {"groups": "g", "columns": {"time": "time", "event": "event"}, "horizon": 8}
COMPETING = SPEC | {"competing_events": [2]}


def cohort(rows=600, seed=0):
    """Whole times, so that events and censorings tie."""
    random = np.random.default_rng(seed)
    rate, group = random.gamma(3, 0.03, rows), random.choice(["a", "b"], rows)
    scales = [np.where(group == "a", 10, 25), 1 / rate, np.full(rows, 30)]
    times = np.ceil(random.exponential(scales))
    risk = 1 - np.exp(-8 * rate)
    columns = {"g": group, "time": times.min(axis=0), "event": times.argmin(axis=0)}
    noisy = (risk + random.normal(0, 0.2, rows)).clip(0, 1)
    return pl.DataFrame(columns | {"generic": noisy.round(2), "personalized": risk.round(2)})


COHORT = cohort()
SIMPLE = COHORT.with_columns(pl.col("event") % 2)


def weights_by_hand(rows, horizon):
    time, event = rows["time"].to_numpy(), rows["event"].to_numpy()

    def uncensored(before):
        lost = [
            ((time == t) & (event == 0)).sum() / ((time > t) | (time == t) & (event == 0)).sum()
            for t in set(time[(time < before) & (event == 0)])
        ]
        return np.prod(1 - np.array(lost))

    return np.array(
        [
            1 / uncensored(horizon + 1e-9) if t > horizon else bool(e) / uncensored(t)
            for t, e in zip(time, event, strict=True)
        ]
    )


@pytest.mark.parametrize(
    "spec",
    [
        {"metric": "brier"},
        {"metric": "auc"},
        {"metric": "fnr", "threshold": 0.5},
        {"metric": "net_benefit", "threshold": 0.4},
    ],
)
def test_gains_are_those_of_rows_weighted_by_hand(spec):
    result = audit(COHORT, **COMPETING, **spec, calibration=True)
    assert (result.guaranteed, result.data.rows, result.data.rows_dropped) == (False, 600, 0)
    for line in result.groups:
        rows = COHORT.filter(g=line.group["g"])
        label = (pl.col("event") == 1) & (pl.col("time") <= 8)
        by_hand = rows.with_columns(label=label, w=weights_by_hand(rows, 8))
        [expected] = audit(by_hand, groups="g", columns={"weight": "w"}, **spec).groups
        assert line.gain == pytest.approx(expected.gain, abs=1e-12)
        assert line.lower < line.gain < line.upper
        assert line.censored == rows.filter(pl.col("time") <= 8, event=0).height
        assert line.events == by_hand["label"].sum()
    assert "censored" in result.report().lower()


@pytest.mark.skipif(not SHARED.is_dir(), reason="needs the reference data")
def test_flchain_matches_the_reference():
    [case] = [
        a
        for a in json.loads((SHARED / "expected/outcomes.json").read_text())["audits"]
        if a["file"] == "flchain.csv"
    ]
    brier = audit(SHARED / "data/flchain.csv", **case["spec"])
    auc = {
        g.group["sex"]: g
        for g in audit(SHARED / "data/flchain.csv", **case["spec"] | {"metric": "auc"}).groups
    }
    for expected in case["groups"]:
        [line] = [g for g in brier.groups if [g.group["sex"]] == expected["group"]]
        ranked = auc[line.group["sex"]]
        found = (
            line.rows,
            line.censored,
            line.gain,
            line.generic_risk,
            ranked.generic_auc,
            ranked.personalized_auc,
        )
        names = "rows", "censored", "gain", "generic_brier", "generic_auc", "personalized_auc"
        assert found == pytest.approx([expected[name] for name in names], abs=1e-9)
        for end in ("lower", "upper"):
            assert getattr(line, end) - line.gain == pytest.approx(
                expected[end] - line.gain, rel=0.02
            )


@pytest.mark.full
@pytest.mark.skipif(not shutil.which("Rscript"), reason="needs R")
@pytest.mark.parametrize("table", [COHORT, SIMPLE], ids=["competing", "simple"])
def test_brier_and_auc_equal_riskregression(table, tmp_path):
    table = table.filter(g="a")
    table.write_csv(tmp_path / "t.csv")
    script = """suppressMessages({library(riskRegression); library(prodlim); library(survival)})
    d <- read.csv("t.csv")
    s <- Score(list(d$generic, d$personalized), Hist(time, event) ~ 1, data = d, times = 8,
               cause = 1, null.model = FALSE, se.fit = FALSE)
    cat(sprintf("%.14f", c(s$Brier$score$Brier, s$AUC$score$AUC)))"""
    printed = subprocess.run(
        ["Rscript", "-e", script], cwd=tmp_path, capture_output=True, check=True
    ).stdout
    [brier], [auc] = (audit(table, **COMPETING, metric=name).groups for name in ("brier", "auc"))
    found = brier.generic_risk, brier.personalized_risk, auc.generic_auc, auc.personalized_auc
    assert found == pytest.approx([*map(float, printed.split())], abs=1e-10)


def test_follow_up_that_ends_at_the_horizon_changes_nothing():
    ended = SIMPLE.with_columns(
        event=pl.col("event") * (pl.col("time") <= 8.5), time=pl.col("time").clip(0, 8.5)
    )
    found, expected = (audit(table, **SPEC | {"horizon": 8.5}) for table in (ended, SIMPLE))
    assert (found.bop.estimate, found.bop.lower) == pytest.approx(
        (expected.bop.estimate, expected.bop.lower)
    )


def test_a_group_with_short_follow_up_has_no_gain():
    result = audit(
        SIMPLE.filter((pl.col("g") == "b") | (pl.col("time") <= 6)).with_columns(
            h=pl.col("generic") > 0.5
        ),
        **SPEC | {"groups": ["g", "h"]},
    )
    short = [line for line in result.groups if line.group["g"] == "a"]
    assert all(line.gain is None and line.rows and "to 6" in line.reason for line in short)
    assert (result.verdict, result.bop.overall_gain) == ("inconclusive", None)
    assert [s.group for s in result.slices.items if s.gain is not None] == [{"g": "b"}]
    assert "works is 6" in result.summary
    assert "<html" in result.report()


@pytest.mark.parametrize("form", ["polars", "pandas", "csv", "parquet", "spelled", "named"])
def test_other_forms_read_alike(form, tmp_path):
    table, spec = SIMPLE.with_columns(time=pl.duration(days="time")), SPEC
    if form == "pandas":
        table = table.to_pandas()
    elif form in ("csv", "parquet"):
        getattr(table.to_pandas(), f"to_{form}")(table := tmp_path / f"t.{form}")
    elif form == "spelled":
        table = SIMPLE.with_columns(
            g=pl.when(pl.col("generic") > 0.5).then(pl.col("g") + " ").otherwise("g")
        )
    elif form == "named":
        table, spec = SIMPLE.with_columns(pl.col("event") * 3), SPEC | {"positive_label": 3}
    assert audit(table, **spec).bop.estimate == pytest.approx(audit(SIMPLE, **SPEC).bop.estimate)


def test_incomplete_rows_take_no_part():
    gaps = pl.concat(
        [SIMPLE, SIMPLE[:9].with_columns(generic=None), SIMPLE[:3].with_columns(time=None)],
        how="vertical_relaxed",
    )
    result = audit(gaps, **SPEC, on_missing="drop")
    assert (result.data.rows_dropped, result.bop.estimate) == (
        12,
        pytest.approx(audit(SIMPLE, **SPEC).bop.estimate),
    )


def test_tallies_add_up_by_whole_groups_only():
    a, b = (make_tally(SIMPLE.filter(g=name), **SPEC) for name in "ab")
    assert audit(a + b).bop.lower == pytest.approx(audit(SIMPLE, **SPEC).bop.lower)
    with pytest.raises(AuditError, match="cannot come in parts"):
        a + make_tally(SIMPLE, **SPEC)


@pytest.mark.parametrize(
    ("change", "spec", "words"),
    [
        ({"time": pl.col("time") - 3}, {}, "0 or more"),
        ({"time": pl.date(2020, 1, 1)}, {}, "not a date"),
        ({"time": pl.lit("2020-01-31")}, {}, "not a date"),
        ({"event": pl.col("event") * 9}, {}, "competing_events"),
        ({"event": pl.col("event") + 1}, {}, "subtract 1"),
        ({"event": pl.col("event") + 1}, {"competing_events": [2]}, "subtract 1"),
        ({"generic": pl.when(pl.col("event") == 1).then("generic")}, {}, "no value"),
        ({}, {"horizon": 1000}, "longest that works"),
        ({}, {"horizon": None}, "needs `columns.time`"),
        ({}, {"horizon": None, "columns": {}}, '"time": "time"'),
        ({}, {"explore": "generic"}, "Move the columns"),
        ({}, {"metric": "squared_error"}, "not built"),
    ],
)
def test_bad_input_names_its_cause(change, spec, words):
    with pytest.raises(AuditError, match=words):
        audit(SIMPLE.with_columns(**change), **SPEC | spec)
