"""A quick slice of the calibration study, on synthetic data."""

import numpy as np
import pytest

from benchmarks import calibration


def unequal_sizes(rng, groups):
    return np.append(400, np.geomspace(60, 3000, groups - 1).round()).astype(int)


@pytest.mark.parametrize("groups", [1, 8, 256])
@pytest.mark.parametrize(("required", "disagreement"), [(0.0, 0.2), (-0.02, 0.03), (0.02, 0.3)])
def test_wrong_verdicts_stay_within_five_per_cent_at_the_boundary(groups, required, disagreement):
    rng = np.random.default_rng(groups)
    rows, trials = unequal_sizes(rng, groups), {1: 20_000, 8: 5000, 256: 800}[groups]
    options = {"required": required, "trials": trials}
    one_short = calibration.one_group_short(rng, rows, disagreement, **options)
    all_level = calibration.simulate_counts(rng, rows, required, disagreement, **options)
    # The lower ends show that the simulation is near enough to the boundary to matter.
    assert 0.01 < one_short.certified <= 0.05
    assert 0.002 < all_level.violated <= 0.05


def test_the_threshold_test_passes_a_harmed_group_far_more_often_than_the_verdict():
    rng = np.random.default_rng(0)
    rates = calibration.simulate_counts(
        rng, [200], -0.001, 0.2, required=0.0, trials=10_000, resampled=300
    )
    assert rates.threshold == pytest.approx(0.34, abs=0.02)
    assert rates.certified == pytest.approx(0.035, abs=0.006)
    assert rates.bootstrap < 0.08


@pytest.mark.parametrize("case", [case for case in calibration.PLANS if case[0] <= 16], ids=str)
def test_planned_sizes_reach_their_power(case):
    _, rates = calibration.planned_power(np.random.default_rng(0), *case, trials=4000)
    assert rates.certified == pytest.approx(case[-1], abs=0.03)


def test_t_bounds_hold_for_normal_losses_and_not_for_skewed_ones():
    rng = np.random.default_rng(0)
    normal = calibration.simulate_losses(rng, "normal", 100, groups=8, trials=1500)
    skewed = calibration.simulate_losses(rng, "log-normal", 100, groups=8, trials=1500)
    assert normal[:2] == pytest.approx((0.05, 0.05), abs=0.015)
    assert min(skewed[:2]) > 0.09
