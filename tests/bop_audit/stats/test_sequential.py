import json
from itertools import product

import mpmath
import numpy as np
import pytest

from benchmarks import calibration_monitors as study
from bop_audit.stats import sequential
from bop_audit.stats.sequential import Totals

USUAL = {"required": 0.0, "loss_bound": 1.0}


def totals(*groups):
    return Totals(*np.array(groups, dtype=float).reshape(-1, 3).T)


def states(batches, *, horizon=100, alarm_level=0.045, **asked):
    """The state after each batch, where a batch lists (rows, gains, squares) for each group."""
    state = sequential.start()
    for batch in batches:
        options = {**USUAL, **asked, "horizon": horizon, "alarm_level": alarm_level}
        state = sequential.update(state, totals(*batch), **options)
        yield state


def last(batches, **options):
    return list(states(batches, **options))[-1]


@mpmath.workdps(40)
def evidence(surplus, squares):
    """The formula itself, in numbers that cannot overflow."""
    stakes = [mpmath.mpf("0.9") / 2**k for k in range(12)]
    terms = (mpmath.exp(s * surplus + (mpmath.log(1 - s) + s) * squares) for s in stakes)
    return mpmath.fsum(terms) / 12


def test_the_worked_sequence(shared):
    expected = json.loads((shared / "expected" / "scores.json").read_text())["monitor"]
    level = 0.05 * sequential.shares(1)
    assert -np.log(level) == pytest.approx([expected["log_alarm_level"]], abs=1e-6)
    seen = list(states([[batch] for batch in expected["batches"]], alarm_level=level))
    bounds = [sequential.bounds(s.totals, **USUAL, level=0.05, upper_level=level) for s in seen]

    assert [b.lower[0] for b in bounds] == pytest.approx(expected["lower"], abs=1e-6)
    assert [b.upper[0] for b in bounds] == pytest.approx(expected["upper"], abs=1e-6)
    found = [sequential.log_alarm_evidence(state)[0] for state in seen]
    assert found == pytest.approx(expected["log_evidence"], abs=1e-6)
    assert [state.alarmed[0] for state in seen] == [False] * 5 + [True]


@pytest.mark.parametrize("level", [0.4, 0.05, 1e-15])
def test_the_evidence_at_each_bound_is_one_over_its_level(level):
    groups = [
        (rows, rows * gain, rows * squares)
        for rows, (gain, squares) in product(
            (1e3, 1e6, 1e12), [(0, 0), (1e-6, 1e-9), (0.02, 0.1), (-0.5, 1)]
        )
    ]
    found = sequential.bounds(totals(*groups), **USUAL, level=level, upper_level=level / 8)
    for (rows, gains, squares), lower, upper in zip(groups, found.lower, found.upper, strict=True):
        assert evidence(gains - rows * lower, squares) * level == pytest.approx(1, rel=1e-5)
        assert evidence(rows * upper - gains, squares) * level / 8 == pytest.approx(1, rel=1e-5)


def test_too_few_rows_give_the_widest_bounds_and_no_finding():
    state = last([[(0, 0, 0), (1, 3, 9)]], loss_bound=3.0)
    asked = {"required": 0.0, "loss_bound": 3.0, "level": 0.05, "upper_level": 0.02}
    found, flags = sequential.bounds(state.totals, **asked), sequential.findings(state, **asked)

    assert (found.lower.tolist(), found.upper.tolist()) == ([-3, -3], [3, 3])
    assert not (flags.certified | flags.violated).any()
    assert np.isnan(state.totals.mean_gain()).tolist() == [True, False]
    assert sequential.bounds(totals(), **asked).lower.size == 0


@pytest.mark.parametrize("required", [-0.02, 0.0, 0.03])
def test_the_alarm_is_the_sum_of_bets_that_start_at_each_batch(required):
    rng = np.random.default_rng(1)
    gains = [rng.uniform(-1, 0.9, size) for size in rng.integers(1, 400, 15)]
    batches = [(len(x), x.sum(), (x * x).sum()) for x in gains]
    state = last([[batch] for batch in batches], required=required, horizon=40)

    tails = [np.sum(batches[at:], axis=0) for at in range(len(batches))]
    expected = sum(evidence(rows * required - s, v) for rows, s, v in tails) / 40
    assert sequential.log_alarm_evidence(state)[0] == pytest.approx(float(mpmath.log(expected)))


@pytest.mark.parametrize("required", [-0.02, 0.0, 0.03])
def test_findings_bounds_and_p_values_agree(required):
    groups = [(2000, gains, 400) for gains in range(-300, 301)]
    state = last([groups], required=required, alarm_level=1e-300)
    asked = {"required": required, "loss_bound": 1.0, "level": 0.05, "upper_level": 0.005}
    found, flags = sequential.bounds(state.totals, **asked), sequential.findings(state, **asked)

    assert flags.certified.any()
    assert flags.violated.any()
    assert (flags.certified == (found.lower > required)).all()
    assert (flags.certified == (found.p_value < 0.05)).all()
    assert (flags.violated == (found.upper < required)).all()


@pytest.mark.parametrize("loss_bound", [1e-60, 7.0, 1e120])
def test_the_unit_of_the_gains_does_not_matter(loss_bound):
    def figures(unit):
        asked = {"required": 0.01 * unit, "loss_bound": unit}
        state = last([[(500, gains * unit, 50 * unit**2)] for gains in (12, -20)], **asked)
        found = sequential.bounds(state.totals, **asked, level=0.05, upper_level=0.01)
        return [*found.lower / unit, *found.upper / unit, *sequential.log_alarm_evidence(state)]

    assert figures(loss_bound) == pytest.approx(figures(1.0))


def test_an_alarm_overrules_a_good_record_and_stays_on():
    good, bad = [(5000, 400, 500)], [(500, -60, 80)]
    seen = list(states([good] * 20 + [bad] + [good] * 20))
    asked = {**USUAL, "level": 0.05, "upper_level": 0.045}

    assert [state.alarmed[0] for state in seen] == [False] * 20 + [True] * 21
    assert sequential.bounds(seen[-1].totals, **asked).lower[0] > 0
    flags = sequential.findings(seen[-1], **asked)
    assert (flags.certified[0], flags.violated[0]) == (False, True)


def test_a_group_on_which_nothing_happens_is_harmed_only_if_it_had_to_gain():
    quiet = [[(0, 0, 0), (500, 0, 0)]] * 50
    assert last(quiet, horizon=1).alarmed.tolist() == [False, False]
    assert last(quiet, horizon=1, required=0.01).alarmed.tolist() == [False, True]


def test_a_late_group_starts_afresh_and_moves_no_other():
    early, late = (500, 12, 48), (300, -9, 31)
    both = last([[early], [early, late], [(0, 0, 0), late]])
    for at, alone in enumerate([last([[early]] * 2), last([[late]] * 2)]):
        assert both.log_detectors[at].tolist() == alone.log_detectors[0].tolist()
        assert both.totals.gains[at] == alone.totals.gains[0]


def test_shares_never_change_and_never_add_up_to_one():
    many = sequential.shares(8, 100_000, conditions=3)
    assert 0.9999 < 3 * many.sum() < 1
    assert many[:10] == pytest.approx(np.array([0.9 / 8] * 8 + [0.1 / 2, 0.1 / 6]) / 3)
    assert many[:10].tolist() == sequential.shares(8, 2, conditions=3).tolist()


def test_the_state_neither_grows_nor_overflows():
    seen = list(states([[(1e9, 1e8, 2e8), (1e9, -1e8, 2e8)]] * 2000))
    assert seen[-1].log_detectors.shape == seen[0].log_detectors.shape
    assert np.isfinite(seen[-1].log_detectors).all()
    assert seen[-1].alarmed.tolist() == [False, True]


def test_bounds_cover_a_drifting_mean_at_all_looks_despite_rare_heavy_losses():
    rng, trials, rows, level = np.random.default_rng(2), 400, 40, 0.2
    state, truth, missed = sequential.start(), 0.0, np.zeros((2, trials), dtype=bool)
    for look in range(1, 41):
        usual = 0.1 + 0.1 * np.sin(look / 3)
        gains = np.where(rng.random((trials, rows)) < 0.01, -2.0, usual)
        truth += 0.99 * usual - 0.02
        batch = Totals(np.full(trials, float(rows)), gains.sum(axis=1), (gains**2).sum(axis=1))
        asked = {"required": 0.0, "loss_bound": 2.0}
        state = sequential.update(state, batch, **asked, horizon=40, alarm_level=level)
        found = sequential.bounds(state.totals, **asked, level=level, upper_level=level)
        missed |= [found.lower > truth / look, found.upper < truth / look]

    assert missed.mean(axis=1).max() <= level
    assert np.mean(found.lower > 0) > 0.9


def test_a_monitor_keeps_its_error_rates_where_repeated_audits_do_not():
    found = study.simulate(np.random.default_rng(3), study.World(1), 400)
    for verdict in ("certified", "violated"):
        assert study.ever(found[verdict]) <= 0.05
        assert study.ever(found[f"all {verdict}"]) > 0.15
        assert study.ever(found[f"batch {verdict}"]) > 0.9


def test_harm_that_starts_late_is_caught_within_a_few_batches():
    found = study.simulate(np.random.default_rng(4), study.harmed(0.04), 100, audits=False)
    assert not found["alarm"][: study.HARM_STARTS - 1].any()
    assert int(study.first_look(found["alarm"])) <= study.HARM_STARTS + 6
