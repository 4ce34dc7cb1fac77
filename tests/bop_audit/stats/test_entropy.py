import mpmath
import numpy as np
import pytest
from scipy import stats

from bop_audit.stats import entropy, entropy_intervals

ALPHAS = np.array([0, 0.3, 0.5, 1, 2, 3.7, 10])
INDEX = entropy.Index(ALPHAS, 5, 8)


def populations(seed, count=40):
    """Counts of people with the low, middle and high benefit, by group."""
    rng = np.random.default_rng(seed)
    for _ in range(count):
        yield rng.integers(1, 10 ** rng.integers(1, 6), (3, rng.integers(2, 9)))


def by_definition(values, counts, alpha):
    """The textbook formula, in 400 digits."""
    with mpmath.workdps(400):
        values, alpha = [mpmath.mpf(value) for value in values], mpmath.mpf(alpha)
        counts = [int(count) for count in counts]
        mean = mpmath.fdot(values, counts) / sum(counts)
        shares = [value / mean for value in values]
        if alpha == 0:
            terms = [-mpmath.log(x) for x in shares]
        elif alpha == 1:
            terms = [x * mpmath.log(x) if x else 0 for x in shares]
        else:
            terms = [(x**alpha - 1) / (alpha * (alpha - 1)) for x in shares]
        return float(mpmath.fdot(terms, counts) / sum(counts))


def test_the_worked_case():
    found = entropy.decompose(
        entropy.Index(np.array([0.0, 1, 2]), 5, 8), np.array([[1, 1], [3, 3], [0, 2]])
    )
    assert found.total == pytest.approx([0.099064287, 0.084227846, 0.078125000], abs=1e-9)
    assert found.within == pytest.approx([0.090559214, 0.075921048, 0.069986979], abs=1e-9)
    assert found.between == pytest.approx([0.008505073, 0.008306798, 0.008138021], abs=1e-9)


@pytest.mark.parametrize("alpha", [0, 1e-200, 1e-9, 0.4999, 0.5, 1 - 1e-12, 1, 1 + 1e-9, 2, 10])
@pytest.mark.parametrize(("a", "c"), [(5, 8), (1e-6, 1e9), (1, 1 + 1e-9), (1, 999)])
def test_the_total_keeps_its_digits(alpha, a, c):
    for counts in ([3, 50, 7], [1, 10**15, 0], [10**12, 1, 1]):
        (found,) = entropy.total(entropy.Index(np.array([alpha]), a, c), np.array([counts]).T)[0]
        with mpmath.workdps(400):
            benefits = [mpmath.mpf(c) - a, c, mpmath.mpf(c) + a]
        assert found == pytest.approx(by_definition(benefits, counts, alpha), rel=1e-9, abs=0)


def test_a_tiny_between_term_keeps_its_digits():
    counts = np.array([[10**8, 10**8 + 1], [8 * 10**8, 8 * 10**8 - 1], [10**8, 10**8]])
    with mpmath.workdps(400):
        means = [8, 8 - mpmath.mpf(5) / 10**9]
    expected = [by_definition(means, [1, 1], alpha) for alpha in ALPHAS]
    assert entropy.decompose(INDEX, counts).between == pytest.approx(expected, rel=1e-9, abs=0)


def test_the_total_is_within_plus_between():
    for counts in populations(0):
        found = entropy.decompose(INDEX, counts)
        assert found.within + found.between == pytest.approx(found.total, rel=1e-11, abs=0)


def test_the_order_of_people_does_not_matter():
    rng = np.random.default_rng(1)
    for counts in populations(1):
        found, dealt = entropy.decompose(INDEX, counts), rng.permuted(counts, axis=1)
        assert entropy.decompose(INDEX, dealt).total == pytest.approx(found.total)
        assert entropy.decompose(INDEX, counts[:, ::-1]).between == pytest.approx(found.between)


def test_scaling_every_benefit_or_replicating_everyone_changes_nothing():
    for counts in populations(2):
        found = entropy.decompose(INDEX, counts)
        scaled = entropy.decompose(entropy.Index(ALPHAS, 5 * 0.37, 8 * 0.37), counts)
        for other in (scaled, entropy.decompose(INDEX, counts * 13)):
            assert other.total == pytest.approx(found.total, rel=1e-9)
            assert other.between == pytest.approx(found.between, rel=1e-7, abs=0)


def test_a_transfer_from_rich_to_poor_lowers_the_total():
    for counts in populations(3):
        # One person at c + a hands a to one at c − a.
        levelled = counts + np.array([[-1], [2], [-1]])
        assert (entropy.total(INDEX, levelled) < entropy.total(INDEX, counts)).all()


def test_only_equal_benefits_give_zero():
    assert (entropy.total(INDEX, np.eye(3, dtype=int) * 7) == 0).all()
    assert (entropy.total(INDEX, np.array([[1], [10**15], [0]])) > 0).all()


def test_between_grows_under_refinement_until_it_is_the_total():
    for counts in populations(4):
        merged = np.column_stack([counts[:, 0] + counts[:, 1], counts[:, 2:]])
        coarse, fine = entropy.decompose(INDEX, merged), entropy.decompose(INDEX, counts)
        finest = entropy.decompose(INDEX, np.diag(counts.sum(axis=1)))
        assert (coarse.between <= fine.between).all()
        assert finest.between == pytest.approx(fine.total)


def test_a_benefit_of_zero_is_infinite_only_at_alpha_zero():
    found = entropy.decompose(
        entropy.Index(np.array([0.0, 1, 2]), 1, 1), np.array([[4, 1, 0], [0, 5, 0], [0, 2, 0]])
    )
    assert np.isnan([found.total[0], found.within[0], found.between[0]]).all()
    expected = [by_definition([0, 1, 2], [5, 5, 2], alpha) for alpha in (1, 2)]
    assert found.total[1:] == pytest.approx(expected)
    assert (found.within + found.between)[1:] == pytest.approx(expected)


def test_the_chance_level_and_p_value_match_shuffled_groups():
    rng, index = np.random.default_rng(5), entropy.Index(np.array([2.0]), 5, 8)
    sizes, pooled = [60, 140, 300], np.array([50, 380, 70])
    offsets = rng.permuted(np.tile(np.repeat([-1, 0, 1], pooled), (4000, 1)), axis=1)
    means = np.add.reduceat(8 + 5 * offsets, [0, 60, 200], axis=1) / sizes
    shuffled = (((means / 8.2) ** 2 - 1) / 2) @ sizes / 500
    counts = np.array([[10, 16, 24], [44, 106, 230], [6, 18, 46]])
    by_chance, p_value = entropy.between_against_chance(index, counts)
    assert by_chance == pytest.approx(shuffled.mean(), rel=0.05)
    observed = entropy.decompose(index, counts).between[0]
    assert p_value == pytest.approx(np.mean(shuffled >= observed), abs=0.015)


@pytest.mark.parametrize(
    "counts", [[[9], [80], [9]], [[0, 0], [90, 90], [0, 0]], [[0, 9], [49, 442], [0, 41]]]
)
def test_there_is_no_p_value_for_one_group_no_inequality_or_few_errors(counts):
    assert np.isnan(entropy.between_against_chance(INDEX, np.array(counts))[1])


def test_bootstrap_intervals_match_resampling_people():
    pooled = np.array([[[200, 20], [12, 30]], [[25, 18], [6, 90]]])
    label, generic, personalized = np.repeat(np.argwhere(pooled), pooled.ravel(), axis=0).T

    def theil(benefit, axis=-1):
        share = benefit / benefit.mean(axis, keepdims=True)
        return (share * np.log(share)).mean(axis)

    def figures(first, second, axis=-1):
        return np.array([theil(first), theil(second), theil(second) - theil(first)])

    benefits = 8.0 + 5 * (generic - label), 8.0 + 5 * (personalized - label)
    expected = stats.bootstrap(
        benefits, figures, paired=True, n_resamples=4000, method="percentile", rng=0
    ).confidence_interval
    index = entropy.Index(np.array([1.0]), 5, 8)
    found = entropy_intervals.intervals(index, pooled, level=0.05, resamples=9999, seed=0)
    assert found[:, 0] == pytest.approx(np.transpose(expected), abs=7e-4)
