"""Real-valued metrics from rows to verdict, on synthetic people, against SciPy's paired t test."""

import numpy as np
import pytest
from scipy import stats

import bop_audit

LOSSES = {
    "squared_error": lambda label, score: (score - label) ** 2,
    "absolute_error": lambda label, score: np.abs(score - label),
    "log_loss": lambda label, score: -np.log(np.where(label, score, 1 - score)),
    "loss": lambda label, score: score,
}


@pytest.mark.parametrize("metric", LOSSES)
def test_gains_and_envy_match_a_paired_t_test(metric):
    rng = np.random.default_rng(0)
    group, label = rng.integers(0, 2, (2, 400))
    generic, personalized, other = np.clip(
        0.3 + 0.4 * label + rng.normal(0, [[0.2], [0.1], [0.1]], (3, 400)), 0.01, 0.99
    )
    data = {
        "g": group,
        "label": label,
        "generic": generic,
        "personalized": personalized,
        "as 0": other,
    }
    body = {
        "groups": ["g"],
        "metric": metric,
        "required_gain": 0.005,
        "bounds": "asymptotic",
        "envy": {"columns": {"as 0": {"g": 0}}},
        "data": {name: column.tolist() for name, column in data.items()},
    }
    result = bop_audit.audit(body.pop("data"), **body).model_dump()

    def check(found, baseline, required, family):
        inside = group == int(found["group"]["g"])
        before, after = (LOSSES[metric](label, score)[inside] for score in (baseline, personalized))
        above = stats.ttest_1samp(before - after, required, alternative="greater")
        below = stats.ttest_rel(before, after, alternative="less")
        assert found["p_value"] == pytest.approx(above.pvalue)
        assert found["lower"] == pytest.approx(above.confidence_interval(0.95).low)
        assert found["upper"] == pytest.approx(below.confidence_interval(1 - 0.05 / family).high)

    first, second = result["groups"]
    (pair,) = result["envy"]["pairs"]
    check(first, generic, 0.005, family=2)
    check(second, generic, 0.005, family=2)
    check(pair, other, -0.01, family=1)
    assert "approximate_bounds" in [warning["code"] for warning in result["warnings"]]


def test_envy_has_no_bounds_where_its_own_gaps_leave_one_class():
    rng = np.random.default_rng(0)
    rows = [
        {"g": index % 2, "label": int(index < 40), "generic": 0.5, "personalized": low}
        | {"as 0": None if index < 40 else low + more}
        for index, (low, more) in enumerate(rng.uniform(0.05, 0.3, (400, 2)).tolist())
    ]
    spec = {"metric": "log_loss", "on_missing": "drop", "envy": {"columns": {"as 0": {"g": 0}}}}
    spec["bounds"] = "asymptotic"
    result = bop_audit.audit(rows, groups=["g"], **spec).model_dump()

    assert result["bop"]["lower"] is not None
    assert [(pair["rows"], pair["lower"]) for pair in result["envy"]["pairs"]] == [(180, None)]
