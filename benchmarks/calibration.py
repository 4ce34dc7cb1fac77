"""How often is the verdict wrong, and how often right? A seeded study on synthetic data.

Every simulated audit goes through the service's own decision code. The tables are printed as
Markdown, and the exit status is 1 if a promised rate is missed by more than simulation error.
Name some of `PARTS` as arguments to run only those.
"""

import sys
from dataclasses import dataclass
from itertools import product

import numpy as np

from benchmarks import (
    calibration_decisions,
    calibration_defaults,
    calibration_monitors,
    calibration_outcomes,
    calibration_samples,
    calibration_scores,
    false_doubts,
)
from benchmarks.study import LEVEL, allowed, heading, row
from bop_audit.analysis import gains, planning
from bop_audit.analysis.methods import methods_for
from bop_audit.metrics.catalogue import METRICS
from bop_audit.metrics.definition import Condition
from bop_audit.stats import bootstrap
from bop_audit.tally.comparison import ClassCounts, Comparison

EPSILON = 0.01
GROUPS, ROWS = (1, 8, 64, 1024), (5, 50, 500, 10_000)
REQUIRED_GAINS = (-0.02, 0.0, 0.02)
# Each disagreement, with the true gain at which power is measured.
DISAGREEMENTS = {0.03: 0.02, 0.3: 0.05}
BOOTSTRAP_TRIALS = 1000
PLANS = [  # groups, gain, disagreement, required gain, power
    (1, 0.05, 0.2, 0.0, 0.8),
    (16, 0.01, 0.02, 0.0, 0.8),
    (1024, 0.05, 0.15, 0.0, 0.8),
    (4, 0.3, 0.35, 0.0, 0.9),
    (1, 0.0, 0.1, -0.02, 0.8),
    (8, 0.0, 0.01, -0.01, 0.8),
    (64, -0.01, 0.05, -0.03, 0.9),
    (8, 0.05, 0.1, 0.02, 0.8),
    (2, 0.025, 0.3, 0.02, 0.5),
]


@dataclass(frozen=True)
class Rates:
    """The shares of simulated audits with each outcome."""

    certified: float
    violated: float
    threshold: float = np.nan
    bootstrap: float = np.nan


def simulate_counts(rng, rows, gain, disagreement, *, required, trials, resampled=0):
    """`rows`, `gain` and `disagreement` give each group's truth, or one value for all."""
    rows, gain, disagreement = np.broadcast_arrays(rows, gain, disagreement)
    helped, hurt = (disagreement + gain) / 2, (disagreement - gain) / 2
    chances = np.column_stack([1 - disagreement, hurt, helped, 0 * gain])
    mistakes = rng.multinomial(rows, chances, size=(trials, len(rows)))
    counts = Comparison(mistakes.size // 4, {None: ClassCounts(mistakes.reshape(-1, 2, 2), None)})
    condition = Condition(METRICS["error"], required)
    seen = condition.observe(counts)
    p_values = [
        bootstrap.p_value(cells[:, 2], cells[:, 1], rows, required=required, resamples=999, seed=i)
        for i, cells in enumerate(mistakes[:resampled])
    ]
    return Rates(
        *_verdicts(condition, seen, len(rows)),
        threshold=np.mean(seen.gain.reshape(trials, -1).min(axis=1) > EPSILON),
        bootstrap=np.mean(np.array(p_values) <= LEVEL) if resampled else np.nan,
    )


def _verdicts(condition, seen, groups):
    """All trials are assessed in one call, each with the correction for its own groups."""
    found = gains.assess(condition, methods_for(seen, condition, 0)[0], level=LEVEL, family=groups)
    certified, violated = found.certified.reshape(-1, groups), found.violated.reshape(-1, groups)
    return certified.all(axis=1).mean(), violated.any(axis=1).mean()


def one_group_short(rng, rows, disagreement, *, required, **options):
    """The first group gains exactly the required gain, and the others far more."""
    first = np.arange(len(rows)) == 0
    gain, disagreement = np.where(first, required, 0.5), np.where(first, disagreement, 0.6)
    return simulate_counts(rng, rows, gain, disagreement, required=required, **options)


def planned_power(rng, groups, gain, disagreement, required, power, *, trials):
    size = planning.plan(
        groups=groups, gain=gain, disagreement=disagreement, required_gain=required, power=power
    ).rows_per_group
    rows = np.full(groups, size)
    return size, simulate_counts(rng, rows, gain, disagreement, required=required, trials=trials)


def trials_for(groups):
    return 2000 if groups > 64 else 10_000


def wrong_verdicts(rng):
    heading("Groups", "Rows a group", "False `violated`", *_tests("False `certified`: "))
    held = True
    for groups, size in product(GROUPS, ROWS):
        rows, trials = np.full(groups, size), trials_for(groups)
        short, level = {}, []
        for disagreement, required in product(DISAGREEMENTS, REQUIRED_GAINS):
            options = {"required": required, "trials": trials}
            short[disagreement, required] = one_group_short(
                rng, rows, disagreement, resampled=BOOTSTRAP_TRIALS, **options
            )
            level.append(simulate_counts(rng, rows, required, disagreement, **options))
        worst = (
            max(rates.violated for rates in level),
            max(rates.certified for rates in [*short.values(), *level]),
            max(short[disagreement, 0.0].threshold for disagreement in DISAGREEMENTS),
            max(rates.bootstrap for rates in short.values()),
        )
        held &= max(worst[:2]) <= allowed(trials)
        row(f"{groups:,}", f"{size:,}", *worst)
    return held


def power(rng):
    heading("Groups", "Rows a group", *_tests("Rare: "), *_tests("Common: "))
    for groups, size in product(GROUPS, ROWS):
        cells = []
        for disagreement, gain in DISAGREEMENTS.items():
            options = {"trials": trials_for(groups), "resampled": BOOTSTRAP_TRIALS}
            rows = np.full(groups, size)
            rates = simulate_counts(rng, rows, gain, disagreement, required=0.0, **options)
            cells += [rates.certified, rates.threshold, rates.bootstrap]
        row(f"{groups:,}", f"{size:,}", *cells)


def plans(rng):
    heading("Groups", "Gain", "Disagreement", "Required gain", "Rows a group", "Asked", "Reached")
    held = True
    for groups, gain, disagreement, required, asked in PLANS:
        size, rates = planned_power(
            rng, groups, gain, disagreement, required, asked, trials=trials_for(groups)
        )
        held &= abs(rates.certified - asked) <= 0.03
        given = [f"{value:,}" for value in (groups, gain, disagreement, required, size)]
        row(*given, asked, rates.certified)
    return held


def _tests(prefix):
    return [f"{prefix}verdict", "threshold", "bootstrap"]


def rates(rng):
    streams = rng.spawn(3)
    held = wrong_verdicts(streams[0])
    power(streams[1])
    return plans(streams[2]) and held


PARTS = {
    "rates": rates,
    "scores": calibration_scores.study,
    "defaults": calibration_defaults.study,
    "samples": calibration_samples.study,
    "decisions": calibration_decisions.study,
    "monitors": calibration_monitors.study,
    "doubts": lambda _: false_doubts.study(),
    "outcomes": calibration_outcomes.study,
}


def main(names):
    streams = dict(zip(PARTS, np.random.default_rng(0).spawn(len(PARTS)), strict=True))
    missed = [name for name in names or PARTS if not PARTS[name](streams[name])]
    print(f"\nA promised rate was missed in: {missed}" if missed else "\nEvery promised rate held.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
