"""The calibration study for decisions and slices. Each trial audits synthetic counts."""

import numpy as np

import bop_audit
from benchmarks.study import QUICK, allowed, heading, row

TRIALS = 1500
DISAGREEMENT = 0.1


def draw(rng, sizes, gains):
    """Up to 64 cells, which are the combinations of three columns with up to four values each."""
    chances = np.column_stack([DISAGREEMENT + gains, DISAGREEMENT - gains]) / 2
    counts = rng.multinomial(sizes, np.column_stack([chances, 1 - chances.sum(axis=1)]))
    cell, values = np.repeat(np.arange(len(sizes)), 3), round(len(sizes) ** (1 / 3))
    return {
        "cell": cell,
        **{name: cell // values**place % values for place, name in enumerate("abc")},
        "label": np.zeros_like(cell),
        "generic": np.tile([1, 0, 0], len(sizes)),
        "personalized": np.tile([0, 1, 0], len(sizes)),
        "n": counts.ravel(),
    }


def audit(table, groups=("a", "b", "c"), **spec):
    return bop_audit.audit(table, groups=groups, columns={"count": "n"}, **QUICK, **spec)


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
        result = audit(draw(rng, sizes, gains))
        released = [line for line in result.groups if line.rollout == "personalized"]
        cells = [sum(int(v) * values**p for p, v in enumerate(g.group.values())) for g in released]
        decides = result.verdict != "inconclusive"
        found.append([(gains[cells] <= 0).any(), decides, result.decision.share_confirmed])
    return np.mean(found, axis=0)


PICKS = {
    "8 equal groups of 4,000": (np.full(8, 4000), "fallback_groups"),
    "32 equal groups of 1,000": (np.full(32, 1000), "fallback_groups"),
    "The same, with `exclude_groups`": (np.full(32, 1000), "exclude_groups"),
    "32 skewed groups, 32,000 rows": (skewed(32, 32_000), "fallback_groups"),
}


def wrong_after_picking(rng, sizes, left_out_by, trials):
    """Nobody gains. The team looks, leaves groups out, and audits the same rows again.

    It tries to keep each number of the best groups that pass alone. The rates are those of any
    release: by default, and if the list is falsely said to have been chosen in advance.
    """

    def releases(table, lines, **spec):
        left_out = {left_out_by: [line.group for line in lines]}
        return audit(table, "cell", **left_out, **spec).decision.groups_confirmed > 0

    found = []
    for _ in range(trials):
        table = draw(rng, sizes, 0 * sizes)
        lines = sorted(audit(table, "cell").groups, key=lambda line: line.p_value)
        passing = sum(line.finding == "certified" for line in lines)
        claimed = passing and releases(table, lines[passing:], chosen_in_advance=[left_out_by])
        found.append([any(releases(table, lines[n + 1 :]) for n in range(passing)), claimed])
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
    found = [audit(draw(rng, sizes, 0 * sizes), **spec).slices for _ in range(trials)]
    wrong = [any(line.finding != "inconclusive" for line in each.items) for each in found]
    return found[0].count, np.mean(wrong)


def study(rng):
    held = True
    heading("Groups", "Wrong confirmation", "Verdict decides", "People confirmed")
    for name, (sizes, gains) in RELEASES.items():
        rates = confirmations(rng, sizes, gains, TRIALS)
        held &= rates[0] <= allowed(TRIALS)
        row(name, *rates)
    heading("Nobody gains, and the worst are left out", "Wrong release", "Without the correction")
    for name, (sizes, left_out_by) in PICKS.items():
        rates = wrong_after_picking(rng, sizes, left_out_by, TRIALS)
        held &= rates[0] <= allowed(TRIALS)
        row(name, *rates)
    heading("Table", "Slices", "Any wrong finding")
    for name, (sizes, spec) in SLICINGS.items():
        count, rate = wrong_slices(rng, sizes, spec, TRIALS)
        held &= rate <= allowed(TRIALS)
        row(name, f"{count:,}", rate)
    return held
