import math

import numpy as np
import pytest
from scipy import stats

from benchmarks.calibration import simulate_counts
from bop_audit.analysis import calculators
from bop_audit.analysis.calculators import estimation_limits
from bop_audit.analysis.planning import plan
from bop_audit.errors import Invalid
from bop_audit.stats import melded
from tests.bop_audit.analysis.tallies import audit, paired

limits = calculators.testing_limits

# Figure 1 of Monteiro Paes et al. (2022): the most groups, and attributes, by epsilon and rows.
ROWS = [100, 500, 1000, 5000, 10**4, 5 * 10**4, 10**5, 5 * 10**5, 10**6, 5 * 10**6, 10**7]
GROUPS = {
    0.005: [4, 4, 4, 4, 4, 7, 10, 26, 42, 140, 243],
    0.01: [4, 4, 4, 5, 7, 15, 22, 69, 118, 427, 761],
    0.02: [4, 4, 5, 9, 13, 36, 59, 203, 356, 1369, 2485],
    0.05: [4, 7, 10, 26, 42, 139, 242, 915, 1651, 6701, 12379],
    0.1: [7, 14, 22, 68, 116, 421, 749, 2967, 5436, 22688, 42323],
    0.2: [12, 34, 56, 191, 335, 1285, 2330, 9542, 17681, 75385, 141688],
}
ATTRIBUTES = {
    0.005: [2, 2, 2, 2, 2, 2, 3, 4, 5, 7, 7],
    0.01: [2, 2, 2, 2, 2, 3, 4, 6, 6, 8, 9],
    0.02: [2, 2, 2, 3, 3, 5, 5, 7, 8, 10, 11],
    0.05: [2, 2, 3, 4, 5, 7, 7, 9, 10, 12, 13],
    0.1: [2, 3, 4, 6, 6, 8, 9, 11, 12, 14, 15],
    0.2: [3, 5, 5, 7, 8, 10, 11, 13, 14, 16, 17],
}
EARTH = 8 * 10**9


@pytest.mark.parametrize("epsilon", GROUPS)
def test_every_cell_of_figure_1(epsilon):
    found = [limits(rows=rows, epsilon=epsilon) for rows in ROWS]
    assert [item.max_groups for item in found] == GROUPS[epsilon]
    assert [item.max_attributes for item in found] == ATTRIBUTES[epsilon]


def test_the_whole_earth_can_test_18_attributes_and_not_19():
    fewer, more = (limits(rows=EARTH, groups=2**k, epsilon=0.01) for k in (18, 19))
    assert (round(fewer.error_floor, 2), round(more.error_floor, 2)) == (0.13, 0.97)
    assert more.error_floor == pytest.approx(1 - 1.0004 ** (EARTH / 2**20) / 2**9.5)
    assert (fewer.ruled_out, more.ruled_out, fewer.max_attributes) == (False, True, 18)


def test_the_whole_earth_can_estimate_24_attributes():
    found = estimation_limits(rows=EARTH, groups=1024, mse=0.0025)
    each = EARTH / 1024
    assert found.max_attributes == 24
    assert found.mse_floor == pytest.approx(math.log(256) / (16 * each))
    assert found.mse_ceiling == pytest.approx((math.log(2048) + 2) / each)


def test_each_solved_figure_is_on_the_edge_of_what_is_ruled_out():
    rng = np.random.default_rng(0)
    for _ in range(60):
        groups, epsilon = int(10 ** rng.uniform(0.7, 6)), 10 ** rng.uniform(-3, -0.7)
        rows = limits(groups=groups, epsilon=epsilon).min_rows
        enough, short = (limits(rows=n, groups=groups, epsilon=-epsilon) for n in (rows, rows - 1))
        assert enough.error_floor <= 0.5 + 1e-12
        assert short.error_floor > 0.5 - 1e-12
        assert (enough.ruled_out, short.ruled_out) == (False, True)
        assert enough.max_groups == groups == short.max_groups + 1
        assert enough.min_epsilon <= epsilon <= short.min_epsilon
        assert not limits(rows=rows, groups=groups, epsilon=enough.min_epsilon).ruled_out
        fewest = estimation_limits(groups=groups, mse=epsilon / 10).min_rows
        assert fewest == max(groups, math.ceil(groups * math.log(groups / 4) / (1.6 * epsilon)))


def test_figures_that_the_inputs_do_not_determine_are_null():
    found = limits(rows=1000, groups=4)
    assert (found.min_epsilon, found.max_groups, found.min_rows, found.ruled_out) == (
        0,
        *[None] * 3,
    )
    crowded = limits(rows=3, groups=4, epsilon=0.5)
    assert (crowded.ruled_out, crowded.min_epsilon, crowded.max_groups) == (True, None, 3)


@pytest.mark.parametrize(
    ("given", "figure"),
    [
        ({"rows": 1000, "groups": 3}, "mse_floor"),
        ({"rows": 100, "groups": 100}, "mse_ceiling"),
        ({"rows": 3, "mse": 0.01}, "max_groups"),
        ({"rows": 10**6, "mse": 0.06}, "max_groups"),
        ({"groups": 2, "mse": 0.01}, "min_rows"),
        ({"groups": 10**18, "mse": 1e-300}, "min_rows"),
    ],
)
def test_estimation_outside_the_theorem_is_null_with_a_reason(given, figure):
    found = estimation_limits(**given)
    assert getattr(found, figure) is None
    assert found.reason in found.summary


@pytest.mark.parametrize(
    ("calculator", "given", "named"),
    [
        (limits, {"rows": 10}, "two of"),
        (limits, {"rows": 0, "groups": 2}, "`rows`"),
        (limits, {"rows": 5, "groups": 2**100_000}, "`groups`"),
        (limits, {"rows": 5, "epsilon": 0.0}, "`epsilon`"),
        (limits, {"rows": 5, "epsilon": math.nan}, "`epsilon`"),
        (estimation_limits, {"rows": 5, "mse": 0.0625}, "`mse`"),
        (plan, {"groups": 2, "gain": 0.0, "disagreement": 0.1}, "above `required_gain`"),
        (plan, {"groups": 2, "gain": 5.0, "disagreement": 10.0}, "0.02"),
        (plan, {"groups": 2, "gain": 0.2, "disagreement": 0.1}, "`disagreement`"),
        (plan, {"groups": 2, "gain": 0.1, "disagreement": 0.1, "power": 1.0}, "`power`"),
        (plan, {"groups": 2, "gain": 0.1, "disagreement": 0.1, "confidence": 0.5}, "`confidence`"),
        (plan, {"groups": 2, "gain": 1e-300, "disagreement": 0.1}, "large enough"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_refused_by_name(calculator, given, named):
    with pytest.raises(Invalid, match=named):
        calculator(**given)


@pytest.mark.parametrize(
    ("groups", "gain", "disagreement", "rows"),
    [
        (1, 0.05, 0.2, 527),
        (2, 0.0113, 0.047, 3217),
        (8, 0.02, 0.1, 3242),
        (16, 0.01, 0.1, 14955),
        (16, 0.01, 0.02, 2946),
        (1024, 0.05, 0.15, 1587),
    ],
)
def test_planned_sizes_match_an_independent_exact_sum(groups, gain, disagreement, rows):
    found = plan(groups=groups, gain=gain, disagreement=disagreement)
    assert found.rows_per_group == pytest.approx(rows, rel=0.002)
    assert found.rows == groups * found.rows_per_group


def test_a_plan_for_many_groups_reaches_its_power_far_into_the_tail():
    groups, required = 2**20, -0.02
    rows = plan(groups=groups, gain=0.08, disagreement=0.18, required_gain=required).rows_per_group
    helped, hurt = (grid.ravel() for grid in np.mgrid[40:260, 5:120])
    failing = melded.cdf(helped + 0.0, hurt + 0.0, np.full(len(hurt), rows + 0.0), required) >= 0.05
    outcomes = np.column_stack([helped, hurt, rows - helped - hurt])[failing]
    miss = stats.multinomial.pmf(outcomes, rows, [0.13, 0.05, 0.82]).sum()
    assert (1 - miss) ** groups == pytest.approx(0.8, abs=0.03)


def test_models_that_never_disagree_need_the_rule_of_three():
    found = plan(groups=9, gain=0.0, disagreement=0.0, required_gain=-0.02)
    assert found.rows_per_group == math.ceil(math.log(0.05) / math.log(0.98))


def test_extreme_plans_are_answered_or_refused():
    rng, answered = np.random.default_rng(0), 0
    for _ in range(60):
        required = float(rng.choice([0, 1e-300, -1e-9, -0.02, -0.9999999, 0.3]))
        gain = min(required + float(rng.choice([1e-12, 1e-4, 0.02, 0.7, 2])), 1)
        try:
            found = plan(
                groups=int(rng.choice([1, 1000, 10**12])),
                gain=gain,
                disagreement=min(abs(gain) + float(rng.choice([0, 1e-9, 0.01, 1])), 1),
                power=float(rng.choice([1e-300, 0.3, 1 - 1e-16])),
                confidence=float(rng.choice([0.5000001, 0.9999])),
                required_gain=required,
            )
        except Invalid:
            continue
        answered += 1
        assert 1 <= found.rows_per_group <= found.rows < 2**63
    assert answered > 30


@pytest.mark.parametrize(
    ("group", "required"),
    [
        ((36, 27, 13283), 0.0),
        ((3, 0, 1381), 0.0),
        ((5, 1, 60), 0.0),
        ((11, 10, 540), -0.01),
        ((2, 3, 200), -0.02),
        ((20, 5, 200), 0.05),
    ],
)
def test_a_new_sample_of_rows_needed_passes_four_times_in_five(group, required):
    helped, hurt, rows = group
    needed = audit(paired(group), required_gain=required).groups[0].rows_needed
    truth = (helped - hurt) / rows, (helped + hurt) / rows
    rng = np.random.default_rng(0)
    rates = simulate_counts(rng, [needed], *truth, required=required, trials=4000)
    assert rates.certified == pytest.approx(0.8, abs=0.03)
