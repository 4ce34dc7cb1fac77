import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import integrate, stats

from bop_audit import AuditError, audit, make_tally

REFERENCE = Path(__file__).parents[4] / "shared/expected/outcomes.json"
COLUMNS = {"arm": "arm", "value": "value"}
SPEC = {"groups": "g", "metric": "score", "columns": COLUMNS, "allocation": 0.5}


def trial(rows=6000, lifts=(0.08, 0.08), seed=0, allocation=0.5):
    random = np.random.default_rng(seed)
    group, treated = random.integers(0, 2, rows), random.random(rows) < allocation
    value = random.random(rows) < 0.2 + treated * np.array(lifts)[group]
    arm = np.where(treated, "personalized", "generic")
    return pl.DataFrame(
        {
            "g": group,
            "h": random.integers(0, 2, rows),
            "arm": arm,
            "value": value * 1,
            "id": np.arange(rows),
            "ms": random.uniform(0, 50, rows) + 30 * treated,
        }
    )


TRIAL = trial()


def figures(result):
    return [x for g in result.groups for x in (g.rows, g.gain, g.lower, g.upper)]


def counted(generic, personalized, **spec):
    lines = [
        (arm, float(value), n)
        for arm, found in (("generic", generic), ("personalized", personalized))
        for value, n in found.items()
        if n
    ]
    table = pl.DataFrame(lines, ["arm", "value", "n"], orient="row").with_columns(g=0)
    return audit(table, **SPEC | {"columns": COLUMNS | {"count": "n"}} | spec).groups[0]


@pytest.mark.skipif(not REFERENCE.exists(), reason="needs the reference data")
def test_bounds_match_the_reference():
    for case in json.loads(REFERENCE.read_text())["experiments"]["cases"]:
        line = counted(case["generic"], case["personalized"], value_range=case["value_range"])
        assert (line.rows, line.gain) == (case["rows"], pytest.approx(case["gain"], abs=1e-9))
        for end in ("lower", "upper"):
            assert getattr(line, end) - line.gain == pytest.approx(case[end] - line.gain, rel=0.02)


@pytest.mark.parametrize(
    ("k0", "n0", "k1", "n1"),
    [(60, 1000, 12, 100), (0, 5000, 3, 100), (9, 20, 900, 1000), (1, 3, 2, 2)],
)
def test_for_0_and_1_the_bound_is_the_melded_one(k0, n0, k1, n1):
    line = counted({0: n0 - k0, 1: k0}, {0: n1 - k1, 1: k1})
    upper_generic, lower_personalized = stats.beta(k0 + 1, n0 - k0), stats.beta(k1, n1 - k1 + 1)
    level = integrate.quad(
        lambda u: lower_personalized.cdf(line.lower + upper_generic.ppf(u)), 0, 1
    )[0]
    assert level == pytest.approx(0.05, abs=0.003)


def test_means_slices_and_the_rollout():
    table = trial(20_000, lifts=(0.08, -0.08))
    result = audit(table, **SPEC, explore="h")

    def lift(rows):
        return (
            rows.filter(arm="personalized")["value"].mean()
            - rows.filter(arm="generic")["value"].mean()
        )

    assert result.bop.overall_gain == pytest.approx(lift(table))
    for line in [*result.groups, *result.slices.items]:
        assert line.gain == pytest.approx(
            lift(table.filter(**{k: int(v) for k, v in line.group.items()}))
        )
    control = table.filter(g=1, arm="generic")["value"]
    assert dict(result.groups[0].arms.generic) == {
        "rows": len(control),
        "mean": pytest.approx(control.mean()),
    }
    assert (result.verdict, result.guaranteed, result.doubts) == ("violated", False, [])
    assert result.rollout().personalized == [{"g": "0"}]
    assert "at random" in result.report()


def test_a_loss_mirrors_a_score():
    mirrored = audit(
        TRIAL.with_columns(value=7 - pl.col("value")),
        **SPEC | {"metric": "loss"},
        value_range=[6, 7],
    )
    assert figures(mirrored) == pytest.approx(figures(audit(TRIAL, **SPEC)))


def test_tallies_counts_and_averaged_people_agree():
    expected = pytest.approx(figures(audit(TRIAL, **SPEC)))
    assert figures(audit(make_tally(TRIAL[:1], **SPEC) + make_tally(TRIAL[1:], **SPEC))) == expected
    lines = TRIAL.group_by("g", "arm", "value").len()
    assert figures(audit(lines, **SPEC | {"columns": COLUMNS | {"count": "len"}})) == expected
    averaged = SPEC | {"columns": COLUMNS | {"subject": "id"}, "repeats": "average"}
    assert figures(audit(pl.concat([TRIAL, TRIAL[:500]]), **averaged)) == expected
    with pytest.raises(AuditError, match="both arms"):
        audit(TRIAL.with_columns(id=pl.col("id") // 2), **averaged)


def test_a_guard_has_its_own_outcome():
    guard = {"metric": "loss", "columns": {"value": "ms"}, "value_range": [0, 100]}
    result = audit(TRIAL, **SPEC, guards=[guard])
    assert (result.bop.verdict, result.verdict) == ("certified", "violated")
    assert result.guards[0].overall_gain == pytest.approx(-30, abs=1)


def test_a_group_that_lacks_an_arm_blocks():
    result = audit(
        pl.concat(
            [TRIAL, TRIAL.filter(arm="generic")[:3].with_columns(pl.col("g") + 7 - pl.col("g"))]
        ),
        **SPEC,
    )
    assert (result.verdict, result.groups[-1].gain) == ("inconclusive", None)
    assert "arms" in result.groups[-1].reason
    assert "<html" in result.report()


def test_an_uneven_split_is_doubted():
    assert [d.code for d in audit(TRIAL, **SPEC | {"allocation": 0.46}).doubts] == ["sample_ratio"]
    is_lost = (pl.col("id") % 4 == 0) & ((pl.col("g") == 0) == (pl.col("arm") == "generic"))
    result = audit(TRIAL.filter(~is_lost), **SPEC)
    assert (result.verdict, result.doubts[0].detail[:2]) == ("inconclusive", "In")


def test_clipping_is_said_and_counted():
    spec = SPEC | {
        "columns": {"arm": "arm", "value": "ms"},
        "value_range": [0, 60],
        "metric_name": "revenue",
    }
    result = audit(TRIAL, **spec, beyond_range="clip", accept_doubts=["score_is_a_loss"])
    assert figures(result) == pytest.approx(
        figures(audit(TRIAL.with_columns(pl.col("ms").clip(0, 60)), **spec))
    )
    assert f"{(TRIAL['ms'] > 60).sum():,} rows of the personalized arm" in result.summary
    assert "capped revenue" in result.summary


@pytest.mark.parametrize("rates", [(0.2, 0.24), (0.002, 0.012)])
@pytest.mark.full
def test_the_planned_size_passes_about_four_times_in_five(rates):
    def arms(rows, draw):
        return [{0: rows - (k := int(draw(rows, rate))), 1: k} for rate in rates]

    needed = counted(*arms(500, np.multiply), confidence=0.99).rows_needed
    random = np.random.default_rng(0)
    passed = [
        counted(*arms(needed // 2, random.binomial), confidence=0.99).lower > 0 for _ in range(40)
    ]
    assert 0.65 <= np.mean(passed) < 1


@pytest.mark.parametrize(
    ("table", "spec", "words"),
    [
        (TRIAL.with_columns(value="ms"), {}, "value_range"),
        (TRIAL.with_columns(value="ms"), {"value_range": [0, 60]}, "clip"),
        (TRIAL, {"arms": {"personalized": "B"}}, "No row has"),
        (TRIAL, {"metric": "brier"}, "has outcomes"),
        (TRIAL, {"columns": COLUMNS | {"weight": "ms"}}, "cannot take `columns.weight`"),
        (TRIAL, {"columns": {}, "allocation": None}, '"allocation"'),
        (
            TRIAL.group_by("g", "arm").agg(pl.col("value").mean(), n=pl.len()),
            {"value_range": [0, 1], "columns": COLUMNS | {"count": "n"}},
            "means",
        ),
    ],
)
def test_bad_input_names_its_cause(table, spec, words):
    with pytest.raises(AuditError, match=words):
        audit(table, **SPEC | spec)
