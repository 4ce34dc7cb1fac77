from itertools import product

import numpy as np
import pytest
from scipy import stats

from bop_audit.stats import melded
from bop_audit.stats.bounds import error_level
from tests.bop_audit.stats.reference import melded_cdf, melded_lower

# helped, hurt, rows, lower, upper, p-value: mcnemarExactDP of R's exact2x2 1.7.0, good to 5e-5.
FROM_R = [
    (7, 2, 67, -0.01369, 0.16523, 0.0898438),
    (1, 7, 21, -0.50943, -0.01925, 0.996094),
    (9, 2, 44, 0.0134, 0.29828, 0.0327148),
    (0, 0, 30, -0.09503, 0.09503, 1),
    (0, 4, 30, -0.27964, 0.00741, 1),
    (5, 0, 30, 0.01245, 0.31897, 0.03125),
    (12, 8, 20, -0.21284, 0.56586, 0.251722),
    (20, 0, 20, 0.67548, 1, 9.53674e-07),
    (60, 30, 500, 0.02678, 0.09301, 0.00103013),
    (40, 59, 667, -0.05455, -0.00248, 0.978062),
    (310, 250, 14939, 0.00133, 0.00667, 0.00629524),
    (1, 0, 1, -0.89999, 1, 0.5),
]
SMALL = [(0, 0, 1), (1, 0, 2), (1, 1, 2), (2, 1, 5), (0, 3, 10), (6, 4, 1313), (39, 39, 100)]
LOPSIDED = [(36, 0, 4362), (1, 300, 400), (1999, 2, 10**5), (2000, 0, 4000), (999, 0, 10**9)]
LARGE = [(40, 40, 81), (60, 40, 1100), (400, 40, 10**4), (5000, 4800, 10**5)]
HUGE = [(3, 1, 10**10), (0, 0, 10**10), (10**7, 3, 10**10), (10**8, 10**8 - 10**4, 10**10)]


def bounds(cases, required=0.0, level=0.05, upper_level=None):
    helped, hurt, rows = np.array(cases, dtype=np.int64).T
    return melded.bounds(
        helped, hurt, rows, required=required, level=level, upper_level=upper_level or level
    )


def every_outcome(rows):
    return [(h, u, rows) for h in range(rows + 1) for u in range(rows + 1 - h)]


def test_bounds_and_p_values_match_r():
    found, expected = bounds([case[:3] for case in FROM_R]), np.array(FROM_R)
    assert found.lower == pytest.approx(expected[:, 3], abs=6e-5)
    assert found.upper == pytest.approx(expected[:, 4], abs=6e-5)
    assert found.p_value == pytest.approx(expected[:, 5], rel=1e-5)


@pytest.mark.parametrize("case", SMALL + LOPSIDED + LARGE + HUGE, ids=str)
@pytest.mark.parametrize("level", [0.05, 1e-8])
def test_bounds_lie_within_a_thousandth_of_their_width_of_a_direct_integration(case, level):
    helped, hurt, rows = case
    found = bounds([case], level=level)
    for h, u, bound in [(helped, hurt, found.lower[0]), (hurt, helped, -found.upper[0])]:
        slack = 1e-3 * ((h - u) / rows - bound)
        assert melded_cdf(h, u, rows, bound + slack) >= level
        assert bound - slack <= -1 or melded_cdf(h, u, rows, bound - slack) <= level


@pytest.mark.parametrize("case", SMALL + LOPSIDED + LARGE, ids=str)
def test_p_values_away_from_zero_match_a_direct_integration(case):
    for level in (0.4, 0.05, 1e-6):
        required = bounds([case], level=level).lower[0]
        p_value = bounds([case], required=required).p_value[0]
        assert p_value == pytest.approx(melded_cdf(*case, required), rel=2e-3)


def test_the_direct_integration_itself_matches_r():
    for helped, hurt, rows, lower, *_ in FROM_R[:5]:
        assert melded_lower(helped, hurt, rows, 0.05) == pytest.approx(lower, abs=5e-5)


@pytest.mark.parametrize(
    ("helped", "hurt"), [(3, 5), (36, 0), (10_400, 10_000), (10**6 + 5000, 10**6)]
)
def test_the_p_value_at_zero_is_the_exact_sign_test(helped, hurt):
    expected = stats.binomtest(helped, helped + hurt, alternative="greater").pvalue
    assert bounds([(helped, hurt, 10**7)]).p_value[0] == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("rows", [5, 12, 26, 40])
def test_no_true_rates_make_the_lower_bound_miss_more_than_five_per_cent(rows):
    outcomes = np.array(every_outcome(rows))
    lower = bounds(outcomes).lower
    helped, hurt = outcomes[:, 0], outcomes[:, 1]
    grid = np.linspace(0, 1, 41)
    up, down = np.array([pair for pair in product(grid, grid) if sum(pair) < 1]).T[:, :, None]
    chance = stats.binom.pmf(hurt, rows, down) * stats.binom.pmf(
        helped, rows - hurt, np.minimum(up / (1 - down), 1)
    )
    assert 0.03 < (chance * (lower > up - down)).sum(axis=1).max() <= 0.05


def test_a_bound_is_on_the_side_of_the_required_gain_that_the_p_value_says():
    cases = [(7, 2, 67), (3, 5, 5972), (60, 45, 500), (0, 0, 30)]
    for case, lower in zip(cases, bounds(cases).lower, strict=True):
        for required in lower * (1 + np.array([-1e-5, -1e-9, 0, 1e-9, 1e-5])):
            found = bounds([case], required=required)
            assert (found.lower[0] > required) == (found.p_value[0] < 0.05)


def test_a_p_value_equal_to_the_level_does_not_pass():
    found = bounds([(5, 0, 30), (0, 5, 30)], level=error_level(0.96875))
    assert found.p_value[0] == 1 / 32
    assert found.lower[0] <= 0 <= found.upper[1]


def test_a_group_gets_the_same_bounds_alone_and_in_any_company():
    cases = (SMALL + LOPSIDED + LARGE + HUGE) * 2
    together = bounds(cases, required=-0.01)
    for place, case in enumerate(cases[:20]):
        alone = bounds([case], required=-0.01)
        assert alone.lower[0] == pytest.approx(together.lower[place + 20], rel=1e-12)
        assert alone.p_value[0] == pytest.approx(together.p_value[place], rel=1e-12)


@pytest.mark.parametrize("required", [0.0, 1e-300, -1e-9, 0.3, 1e-16 - 1, 1 - 1e-16])
@pytest.mark.parametrize("level", [0.49999, 1e-12])
def test_extreme_counts_give_ordered_bounds(required, level):
    sizes = [0, 1, 39, 40, 1000, 1999, 2000, 10**10, 2**51]
    cases = np.array([(h, u, h + u + rest) for h, u, rest in product(sizes, repeat=3)][1:])
    found, gain = bounds(cases, required, level), (cases[:, 0] - cases[:, 1]) / cases[:, 2]
    assert ((found.lower >= -1) & (found.lower <= gain + 1e-15)).all()
    assert ((found.upper <= 1) & (found.upper >= gain - 1e-15)).all()
    assert ((found.p_value >= 0) & (found.p_value <= 1)).all()
