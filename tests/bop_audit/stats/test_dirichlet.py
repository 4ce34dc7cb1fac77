"""Dirichlet bounds against plain Monte Carlo and closed forms, on synthetic gains."""

import numpy as np
import pytest
from scipy import stats

from bop_audit.arrays import Bins, binary_size
from bop_audit.stats import dirichlet, melded

MARKS = {"required": 0.0, "level": 0.05, "upper_level": 0.01}
SAMPLES = {
    "one row": lambda rng: np.array([0.3]),
    "two rows": lambda rng: np.array([0.9, -0.2]),
    "uniform": lambda rng: rng.uniform(-0.5, 1, 30),
    "skewed": lambda rng: 0.1 - rng.beta(0.25, 4, 60),
    "tiny beside the reach": lambda rng: rng.normal(0.001, 0.002, 50),
    "rare loss": lambda rng: np.append(np.full(49, 0.05), -0.9),
}


def histogram(*groups):
    group = np.repeat(np.arange(len(groups)), [len(gains) for gains in groups])
    gains = np.concatenate(groups).astype(float)
    return Bins.merged(len(groups), group, binary_size(gains), 0 * gains + 1, gains, 0 * gains)


def repeated(gains, rows):
    gains = np.array(gains, dtype=float)
    return Bins(1, np.zeros(len(gains), dtype=int), np.array(rows, dtype=float), gains, 0 * gains)


@pytest.mark.parametrize("name", SAMPLES)
def test_bounds_and_p_value_match_monte_carlo(name):
    rng = np.random.default_rng(0)
    gains = SAMPLES[name](rng)
    weights = rng.dirichlet(np.ones(len(gains) + 1), 200_000)
    low, high = (weights @ np.append(gains, imagined) for imagined in (-1, 1))
    found = dirichlet.bounds(histogram(gains), 1, **MARKS)

    distances = np.array([found.lower[0], found.upper[0]]) - gains.mean()
    expected = np.array([np.quantile(low, 0.05), np.quantile(high, 0.99)]) - gains.mean()
    assert distances == pytest.approx(expected, rel=0.02)
    assert found.p_value[0] == pytest.approx(np.mean(low <= 0), rel=0.05, abs=2e-4)


@pytest.mark.parametrize("rows", [1, 5, 1000, 10**6, 10**10])
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 1])
@pytest.mark.parametrize("level", [0.3, 0.05, 1e-8])
def test_on_gains_at_the_two_ends_it_is_clopper_and_pearsons(rows, share, level):
    gaining = round(rows * share)
    bins = repeated([2, -2], [gaining, rows - gaining])
    lower = dirichlet.bounds(bins, 2, **MARKS | {"level": level}).lower[0]
    exact = 4 * stats.beta.ppf(level, gaining, rows - gaining + 1) - 2 if gaining else -2
    mean = 4 * gaining / rows - 2
    assert mean - lower == pytest.approx(mean - exact, rel=0.02, abs=1e-12)


def test_below_zero_it_is_the_melded_bound():
    counts = np.array([30]), np.array([41]), np.array([500])
    found = dirichlet.bounds(repeated([1, -1, 0], [30, 41, 429]), 1, **MARKS)
    assert found.lower == pytest.approx(melded.bounds(*counts, **MARKS).lower, rel=1e-3)


@pytest.mark.parametrize("scale", [1e-100, 1e-8, 1e100])
def test_bounds_scale_with_the_gains(scale):
    gains = SAMPLES["uniform"](np.random.default_rng(0))
    plain = dirichlet.bounds(repeated(gains, np.ones(30)), 1, **MARKS)
    scaled = dirichlet.bounds(repeated(gains * scale, np.ones(30)), scale, **MARKS)
    assert scaled.lower / scale == pytest.approx(plain.lower)
    assert scaled.p_value == pytest.approx(plain.p_value)


@pytest.mark.parametrize("required", [-5, -1, -0.3, 0, 1e-300, 0.2, 1, 5])
def test_each_group_has_its_own_bounds_on_the_side_that_its_test_says(required, monkeypatch):
    rng = np.random.default_rng(1)
    groups = [draw(rng) for draw in SAMPLES.values()]
    groups += [np.zeros(9), np.ones(9), -np.ones(9), np.full(9, 1e-200)]
    marks = MARKS | {"required": required}
    monkeypatch.setattr(dirichlet, "_POINTS_AT_ONCE", 150)
    together = dirichlet.bounds(histogram(*groups), 1, **marks)

    alone = [dirichlet.bounds(histogram(gains), 1, **marks).lower[0] for gains in groups]
    assert together.lower == pytest.approx(alone, abs=1e-9)
    assert ((together.lower > required) == (together.p_value < 0.05)).all()
    assert (together.lower <= [gains.mean() + 1e-12 for gains in groups]).all()
    assert (together.upper >= [gains.mean() - 1e-12 for gains in groups]).all()
