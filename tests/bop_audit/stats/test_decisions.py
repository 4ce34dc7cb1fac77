import numpy as np
import pytest
from scipy import stats

from bop_audit.stats import bootstrap, holm, paired_t, parity


def resampled(*groups, required=0.0, resamples=999, seed=0):
    helped, hurt, rows = np.array(groups).T
    return bootstrap.p_value(helped, hurt, rows, required=required, resamples=resamples, seed=seed)


@pytest.mark.parametrize(
    ("group", "required"),
    [
        ((12, 4, 50), 0.0),
        ((30, 10, 200), 0.03),
        ((5, 9, 100), -0.1),
        ((5, 9, 100), 0.0),
        ((12, 0, 40), 0.2),
    ],
)
def test_the_bootstrap_converges_on_the_exact_chance_of_falling_short(group, required):
    helped, hurt, rows = group
    h, u = np.array([(h, u) for h in range(rows + 1) for u in range(rows + 1 - h)]).T
    shares = np.array([helped, hurt, rows - helped - hurt]) / rows
    chances = stats.multinomial.pmf(np.column_stack([h, u, rows - h - u]), rows, shares)
    exact = chances[(h - u) / rows <= required].sum()
    found = resampled(group, required=required, resamples=200_000)
    assert found == pytest.approx(exact, abs=4 * np.sqrt(exact * (1 - exact) / 200_000))


def test_the_bootstrap_over_groups_is_distributed_like_a_plain_one():
    groups, rng = (
        [(20, 10, 100), (22, 11, 120), (25, 12, 90), (60, 10, 200)],
        np.random.default_rng(1),
    )
    draws = [rng.multinomial(n, [h / n, u / n, 1 - (h + u) / n], (600, 99)) for h, u, n in groups]
    plain = (1 + np.max([(d[..., 0] <= d[..., 1]).sum(axis=1) for d in draws], axis=0)) / 100
    ours = np.array([resampled(*groups, resamples=99, seed=seed) for seed in range(600)])
    assert ours.mean() == pytest.approx(plain.mean(), abs=0.004)
    assert ours.std() == pytest.approx(plain.std(), rel=0.15)


def test_the_bootstrap_trusts_no_group_with_under_ten_disagreements():
    assert resampled((500, 0, 1000), (9, 0, 9)) == 1
    assert resampled((500, 0, 1000), (10, 0, 10)) == 1 / 1000


def test_the_bootstrap_depends_on_its_seed_alone():
    values = [resampled((50, 40, 500), seed=seed) for seed in (1, 1, 2)]
    assert values[0] == values[1] != values[2]


def test_holm_steps_down_and_stops_at_the_first_failure():
    p_values = np.array([0.04, 0.012, np.nan, 0.03, 0.016])
    assert holm.rejections(p_values, np.ones(5), 0.05).tolist() == [False] * 5
    assert holm.rejections(p_values, np.ones(5), 0.065).tolist() == [0, 1, 0, 0, 1]
    assert holm.rejections(np.array([0.04, 0.02]), np.ones(2), 0.05).all()
    assert holm.rejections(np.array([0.04, 0.01]), np.ones(2), 0.05, 1).tolist() == [0, 1]
    assert not holm.rejections(np.array([0.03, 0.03]), np.ones(2), 0.05).any()


def test_t_bounds_match_scipy():
    rng = np.random.default_rng(0)
    samples = [rng.normal(0.3, 1, size) for size in (30, 200, 30)]
    rows, gain, squares = map(
        np.array, zip(*((len(s), s.mean(), s.var() * len(s)) for s in samples), strict=True)
    )
    found = paired_t.bounds(rows, gain, squares, required=0.1, level=0.05, upper_level=0.001)
    for place, sample in enumerate(samples):
        above, below = (stats.ttest_1samp(sample, 0.1, alternative=s) for s in ("greater", "less"))
        assert found.p_value[place] == pytest.approx(above.pvalue)
        assert found.lower[place] == pytest.approx(above.confidence_interval(0.95).low)
        assert found.upper[place] == pytest.approx(below.confidence_interval(0.999).high)


def test_the_size_for_a_t_test_has_the_power_asked():
    given = np.array([101]), np.array([0.3]), np.array([100.0])
    (rows,) = paired_t.rows_needed(*given, required=0.1, level=0.05, power=0.8)
    power = stats.nct.sf(stats.t.ppf(0.95, rows - 1), rows - 1, 0.2 * np.sqrt(rows))
    assert 0.8 <= power < 0.805


@pytest.mark.parametrize(("hits", "trials"), [(0, 7), (7, 7), (3, 10), (500, 10**6), (1, 1)])
def test_wilson_intervals_match_scipy(hits, trials):
    expected = stats.binomtest(hits, trials).proportion_ci(0.9, method="wilson")
    found = parity.wilson(np.array([hits]), np.array([trials]), 0.1)[:, 0]
    assert found == pytest.approx([hits / trials, expected.low, expected.high])


def test_a_rate_with_no_denominator_is_left_out_of_the_gaps():
    confusion = np.array([[[8, 2], [1, 9]], [[5, 5], [4, 6]], [[9, 1], [0, 0]]])
    rates = parity.wilson(*parity.fractions(confusion), 0.05)
    assert np.isnan(rates[:, 1, 2]).all()
    gaps = parity.gaps(rates[0])
    assert gaps.equal_opportunity_difference == pytest.approx(0.9 - 0.6)
    assert gaps.equalized_odds_difference == pytest.approx(0.5 - 0.1)
    assert gaps.demographic_parity_ratio == pytest.approx(0.1 / 0.55)
