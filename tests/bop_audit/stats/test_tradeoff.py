import numpy as np
import pytest
from scipy.optimize import linprog

from bop_audit.stats import tradeoff
from tests.bop_audit.analysis.tallies import audit, codes, scores, tally

ALONE = {"generic": None, "personalized": None}


def people(seed, size=400, groups=3):
    rng = np.random.default_rng(seed)
    step = rng.integers(0, 201, size)
    return rng.integers(0, groups, size), rng.random(size) < (step / 200) ** 2, step


def traced(counts, favorable=True, entropy=None, **asked):
    cleaned = tally(None, scores=counts, favorable_is_positive=favorable)
    return audit(cleaned, columns=ALONE, entropy=entropy or {}, tradeoff={"score": "s", **asked})


@pytest.mark.parametrize("seed", range(12))
def test_the_least_error_is_that_of_scipys_linear_programme(seed):
    section = traced(scores(*people(seed)), alpha=seed / 4).tradeoff
    error, total = np.array([(rule.error, rule.total) for rule in section.thresholds]).T
    assert len(section.solutions) == 20
    for solution in section.solutions[1::3]:
        best = linprog(error, [total], [solution.gamma], [np.ones(201)], [1])
        weights = np.zeros(201)
        for part in solution.mixture:
            weights[round(part.threshold * 200)] = part.weight
        assert solution.fit.error == pytest.approx(best.fun, abs=1e-7)
        assert weights @ error == pytest.approx(best.fun, abs=1e-7)
        assert weights @ total <= solution.gamma * (1 + 1e-12)
        assert solution.best_threshold.fit.error == error[total <= solution.gamma].min()


@pytest.mark.parametrize("favorable", [True, False])
@pytest.mark.parametrize("groups", [3, 600])
def test_each_rule_has_the_figures_of_its_own_predictions(favorable, groups):
    group, positive, step = people(1, 1500, groups)
    rules = traced(scores(group, positive, step), favorable, alpha=0).tradeoff.thresholds
    for i in (0, 1, 58, 199, 200):
        miss = (step >= i).astype(int) - positive
        benefit = 8 + 5 * (miss if favorable else -miss)
        group_mean = np.bincount(group, benefit)[group] / np.bincount(group)[group]
        assert rules[i].error == pytest.approx(np.abs(miss).mean())
        assert rules[i].total == pytest.approx(-np.log(benefit / benefit.mean()).mean())
        assert rules[i].between == pytest.approx(-np.log(group_mean / benefit.mean()).mean())


def test_ties_go_to_the_lower_total_and_then_the_lower_threshold():
    total = np.array([0.3, 0.1, 0.1, 0.2, np.nan, 0.2])
    error = np.array([0.1, 0.5, 0.5, 0.1, 0.0, 0.1])
    corners = tradeoff.hull(total, error)
    assert tradeoff.best_mixture(corners, total, 1) == {3: 1}
    assert tradeoff.best_mixture(corners, total, 0.125) == pytest.approx({1: 0.75, 3: 0.25})
    assert tradeoff.best_mixture(corners, total, 0.09) == {}


@pytest.mark.parametrize(
    ("loosest_first", "expected"),
    [
        ([1], None),
        ([1, 1, 1], "flat"),
        ([1, 3, 2.1, 3], "rises"),
        ([3, 1], "falls"),
        ([1, 4, 2.9, 3], "mixed"),
        ([1, 2, 1], "mixed"),
    ],
)
def test_the_trend_compares_the_tightest_cap_with_the_loosest(loosest_first, expected):
    assert tradeoff.trend(np.array(loosest_first, dtype=float)) == expected


def test_rules_with_an_infinite_index_are_left_out_with_a_warning():
    result = traced(scores(*people(2)), entropy={"a": 1, "c": 1}, alpha=0)
    finite = {rule.threshold for rule in result.tradeoff.thresholds if rule.total is not None}
    used = {part.threshold for item in result.tradeoff.solutions for part in item.mixture}
    assert used <= finite
    assert len(finite) < 201
    assert "tradeoff_rules_left_out" in codes(result)


def test_a_split_with_an_empty_part_says_so():
    split = {"column": "part", "fit": "train"}
    assert "tradeoff_no_holdout" in codes(traced(scores(*people(3)), split=split))
    unfitted = traced(scores(*people(3), fit=False), split=split)
    assert unfitted.tradeoff is None
    assert "tradeoff_unavailable" in codes(unfitted)
