"""A quick slice of the calibration study, on synthetic data."""

import numpy as np
import pytest

from benchmarks import (
    calibration,
    calibration_decisions,
    calibration_defaults,
    calibration_samples,
    calibration_scores,
)
from benchmarks.study import allowed


def unequal_sizes(rng, groups):
    return np.append(400, np.geomspace(60, 3000, groups - 1).round()).astype(int)


@pytest.mark.parametrize("groups", [1, 8, pytest.param(256, marks=pytest.mark.full)])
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


@pytest.mark.parametrize("name", ["1% lose heavily", "two points, hardest"])
def test_guaranteed_bounds_hold_on_skewed_losses(name):
    law = calibration_scores.LAWS[name](100)
    ours, student = calibration_scores.wrong_verdicts(np.random.default_rng(0), law, 100, 2400)
    assert ours[0] <= allowed(2400)
    assert ours[1] <= allowed(300)
    # Each law is hard enough to matter: it breaks Student's bound, or takes ours to the limit.
    assert student[0] > 0.3 or ours[0] > 0.035


def test_our_auc_bounds_hold_where_delongs_do_not():
    rng = np.random.default_rng(0)
    ours, delong = calibration_scores.auc_verdicts(rng, 20, 400, last=0.03)
    assert max(ours[:2]) < 0.05 < 0.1 < delong[0]


def test_two_crowded_scores_do_not_pass_for_a_precise_auc():
    options = calibration_scores.RANKINGS["two scores, 0.003 apart"]
    ours, _ = calibration_scores.auc_verdicts(np.random.default_rng(0), 300, 160, **options)
    assert max(ours[:2]) <= 0.05


@pytest.mark.parametrize("case", [calibration_scores.PLANS[at] for at in (0, 3, 5)], ids=str)
@pytest.mark.full
def test_planned_sizes_for_losses_reach_their_power(case):
    _, reached = calibration_scores.planned_power(np.random.default_rng(0), *case, trials=1600)
    assert reached == pytest.approx(case[-1], abs=0.05)


@pytest.mark.parametrize(
    ("draw", "spec"),
    [
        (
            calibration_samples.harm_on_the_heaviest(0.1, 10, 0.2),
            {"columns": {"weight": "w"}, "max_weight": 12},
        ),
        (calibration_samples.equal_visits, {"columns": {"subject": "id"}, "repeats": "average"}),
        (
            calibration_samples.clustered(calibration_samples.symmetric, 32),
            {"columns": {"cluster": "site"}},
        ),
    ],
    ids=["weights", "repeats", "clusters"],
)
def test_bounds_hold_where_those_for_plain_rows_do_not(draw, spec):
    ours, plain = (
        calibration_samples.wrong(np.random.default_rng(0), law, 500, 400)[0]
        for law in (calibration_samples.law_of(draw, **spec), calibration_samples.law_of(draw))
    )
    assert ours <= allowed(400) < plain


@pytest.mark.parametrize(
    "law",
    [
        calibration_defaults.LOSSES["Pareto costs, index 1.1"],
        calibration_defaults.WEIGHTS["Pareto weights, index 1.5; the same"],
    ],
    ids=["costs", "weights"],
)
@pytest.mark.full
def test_the_defaults_hold_on_long_tails_where_textbook_bounds_do_not(law):
    ours, textbook = (
        calibration_defaults.verdict_rates(
            np.random.default_rng(0), law[0], 1000, 30, bounds=bounds, **law[1]
        )[0]
        for bounds in ("conservative", "asymptotic")
    )
    assert ours <= 0.05 < 0.2 < textbook


def test_leaving_out_the_worst_groups_does_not_release_to_the_luckiest():
    picking = calibration_decisions.PICKS["32 equal groups of 1,000"]
    ours, claimed = calibration_decisions.wrong_after_picking(
        np.random.default_rng(0), *picking, 15
    )
    assert ours <= allowed(15) < 0.5 < claimed


def test_a_rollout_reaches_many_people_where_the_verdict_reaches_nobody():
    sizes, gains = calibration_decisions.RELEASES["The same; all 64 gain 2 points"]
    _, decides, share = calibration_decisions.confirmations(
        np.random.default_rng(0), sizes, gains, 25
    )
    assert decides == 0
    assert share > 1 / 3
