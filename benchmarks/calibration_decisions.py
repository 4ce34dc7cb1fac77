"""The calibration study for decisions and slices. Each trial audits synthetic counts."""

import numpy as np

import bop_audit
from benchmarks.study import allowed, heading, row

TRIALS = 1500
DISAGREEMENT = 0.1


def audit(rng, sizes, gains, *, groups=("a", "b", "c"), explore=()):
    """Up to 64 cells, which are the combinations of three columns with up to four values each."""
    chances = np.column_stack([DISAGREEMENT + gains, DISAGREEMENT - gains]) / 2
    counts = rng.multinomial(sizes, np.column_stack([chances, 1 - chances.sum(axis=1)]))
    cell, values = np.repeat(np.arange(len(sizes)), 3), round(len(sizes) ** (1 / 3))
    table = {
        **{name: cell // values**place % values for place, name in enumerate("abc")},
        "label": np.zeros_like(cell),
        "generic": np.tile([1, 0, 0], len(sizes)),
        "personalized": np.tile([0, 1, 0], len(sizes)),
        "n": counts.ravel(),
    }
    quick = {"bootstrap": {"resamples": 0}, "entropy": {"alphas": []}}
    return bop_audit.audit(table, groups=groups, explore=explore, columns={"count": "n"}, **quick)


def skewed(groups, rows):
    shares = 1 / np.arange(1, groups + 1)
    return np.round(rows * shares / shares.sum()).astype(int)


# Each group's rows, and its true gain.
RELEASES = {
    "8 equal groups of 4,000; none gains": (np.full(8, 4000), np.zeros(8)),
    "The same; 7 gain 4 points": (np.full(8, 4000), np.arange(8).clip(0, 1) * 0.04),
    "The same; all gain 1 point": (np.full(8, 4000), np.full(8, 0.01)),
    "The same; all gain 2 points": (np.full(8, 4000), np.full(8, 0.02)),
    "64 skewed groups, 32,000 rows; none gains": (skewed(64, 32_000), np.zeros(64)),
    "The same; all but the largest gain 8 points": (
        skewed(64, 32_000),
        np.arange(64).clip(0, 1) * 0.08,
    ),
    "The same; all 64 gain 2 points": (skewed(64, 32_000), np.full(64, 0.02)),
}


def confirmations(rng, sizes, gains, trials):
    """The rates of a wrong confirmation and of a clear verdict, and the shares confirmed."""
    found, values = [], round(len(sizes) ** (1 / 3))
    for _ in range(trials):
        result = audit(rng, sizes, gains)
        released = [line for line in result.groups if line.rollout == "personalized"]
        cells = [sum(int(v) * values**p for p, v in enumerate(g.group.values())) for g in released]
        decides = result.verdict != "inconclusive"
        found.append([(gains[cells] <= 0).any(), decides, result.decision.share_confirmed])
    return np.mean(found, axis=0)


SLICINGS = {
    "3 attributes of 2 values, 32,000 rows": (np.full(8, 4000), {}),
    "3 attributes of 4 values, skewed, 32,000 rows": (skewed(64, 32_000), {}),
    "1 attribute and 2 explored columns, 800,000 rows": (
        np.full(8, 100_000),
        {"groups": ["a"], "explore": ["b", "c"]},
    ),
}


def wrong_slices(rng, sizes, spec, trials):
    """The number of slices, and how often any has a finding although nobody gains or loses."""
    found = [audit(rng, sizes, np.zeros(len(sizes)), **spec).slices for _ in range(trials)]
    wrong = [any(line.finding != "inconclusive" for line in each.items) for each in found]
    return found[0].count, np.mean(wrong)


def study(rng):
    held = True
    heading("Groups", "Wrong confirmation", "Verdict decides", "People confirmed")
    for name, (sizes, gains) in RELEASES.items():
        rates = confirmations(rng, sizes, gains, TRIALS)
        held &= rates[0] <= allowed(TRIALS)
        row(name, *rates)
    heading("Table", "Slices", "Any wrong finding")
    for name, (sizes, spec) in SLICINGS.items():
        count, rate = wrong_slices(rng, sizes, spec, TRIALS)
        held &= rate <= allowed(TRIALS)
        row(name, f"{count:,}", rate)
    return held
