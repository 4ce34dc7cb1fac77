"""The calibration study for monitors, beside audits that are repeated at every batch.

Batches of synthetic error rates go through the product's own sequential method. Many simulated
monitors share its arrays, each as some groups of its own. The repeated audits are decided by the
product's melded p-values, on each batch alone and on all rows so far.
"""

from dataclasses import dataclass

import numpy as np

from benchmarks.study import LEVEL, allowed, heading, row
from bop_audit.arrays import distinct
from bop_audit.stats import melded, sequential

LOOKS = 100
TRIALS = 2000
BATCH = np.arange(1, LOOKS + 1)[:, None]
HARM_STARTS = 27


@dataclass(frozen=True)
class World:
    """`rows`, `gain` and `disagreement` have a row for each batch and a column for each group.

    Each may also have one row or one column for all. Groups that start late come last.
    """

    groups: int
    rows: object = 500
    gain: object = 0.0
    disagreement: object = 0.1
    required: float = 0.0


def _audit(helped, hurt, rows, required):
    """Whether each trial's audit of these counts is certified, and whether it is violated."""
    seen = rows > 0
    counts = np.array(np.broadcast_arrays(helped[:, seen], hurt[:, seen], rows[seen]))
    of_group, examples = distinct(list(counts.reshape(3, -1)))
    wins, losses, sizes = counts.reshape(3, -1)[:, examples].astype(float)
    above = melded.cdf(wins, losses, sizes, required) < LEVEL
    below = melded.cdf(losses, wins, sizes, -required) < LEVEL / seen.sum()
    above, below = (flags[of_group].reshape(len(helped), -1) for flags in (above, below))
    return above.all(axis=1), below.any(axis=1)


def simulate(rng, world, trials, *, audits=True):
    """For each kind of outcome, whether each look (a row) of each trial (a column) had it."""
    shape = LOOKS, world.groups
    rows, gain, disagreement = (
        np.broadcast_to(each, shape) for each in (world.rows, world.gain, world.disagreement)
    )
    first = np.count_nonzero(rows[0])
    levels = np.tile(LEVEL * sequential.shares(first, world.groups - first), trials)
    asked = {"required": world.required, "loss_bound": 1.0}
    state, so_far, looks = sequential.start(), 0, []
    for at in range(LOOKS):
        differ = rng.binomial(rows[at], disagreement[at], (trials, world.groups))
        helped = rng.binomial(differ, (1 + gain[at] / disagreement[at]) / 2)
        counts = np.array([helped, differ - helped])
        sums = np.tile(rows[at], trials), (counts[0] - counts[1]).ravel(), differ.ravel()
        batch = sequential.Totals(*np.array(sums, dtype=float))
        state = sequential.update(state, batch, horizon=LOOKS, alarm_level=levels, **asked)
        found = sequential.findings(state, level=LEVEL, upper_level=levels, **asked)
        seen = rows[: at + 1].sum(axis=0)
        look = {
            "certified": found.certified.reshape(trials, -1)[:, seen > 0].all(axis=1),
            "violated": found.violated.reshape(trials, -1).any(axis=1),
            "alarm": state.alarmed.reshape(trials, -1).any(axis=1),
        }
        if audits:
            so_far = so_far + counts
            for name, audited in (("batch", (*counts, rows[at])), ("all", (*so_far, seen))):
                verdicts = _audit(*audited, world.required)
                look[f"{name} certified"], look[f"{name} violated"] = verdicts
        looks.append(look)
    return {name: np.array([look[name] for look in looks]) for name in looks[0]}


def ever(happened):
    return happened.any(axis=0).mean()


def first_look(happened, share=0.5):
    """The number of the look by which this share of the trials had had the outcome."""
    reached = np.maximum.accumulate(happened, axis=0).mean(axis=1) >= share
    return str(reached.argmax() + 1) if reached.any() else f"over {LOOKS}"


def one_group(groups, its, others):
    """One value for the first group, and another for the rest."""
    return np.where(np.arange(groups) == 0, its, others)


# In each, some group gains exactly the required gain, so every certificate is false.
NOT_ENOUGH = {
    "1 group, 20 rows a batch": World(1, 20),
    "1 group, 500 rows": World(1),
    "1 group, 10,000 rows": World(1, 10_000),
    "1 group, 500 rows, all in disagreement": World(1, disagreement=1.0),
    "1 group, 500 rows, required gain −0.02": World(1, gain=-0.02, required=-0.02),
    "1 group, 500 rows, required gain 0.02": World(1, gain=0.02, required=0.02),
    "8 groups, 500 rows, 7 gain 8 points": World(8, gain=one_group(8, 0.0, 0.08)),
}
_WAVE = np.sin(BATCH / 4 + np.arange(8))
# In each, every group gains at least the required gain in every batch.
UNHARMED = {
    "Steady: 1 group, 500 rows a batch": World(1),
    "Steady: 1 group, 10,000 rows": World(1, 10_000),
    "Steady: 1 group, required gain −0.02": World(1, gain=-0.02, required=-0.02),
    "Steady: 8 groups, 20 rows": World(8, 20),
    "Steady: 8 groups, 500 rows": World(8),
    "Drifting: 8 groups, between 0 and 2 points": World(8, gain=0.02 * np.maximum(_WAVE, 0)),
    "Drifting: 8 groups, from 4 points to 0 at batch 27": World(
        8, gain=0.04 * (BATCH < HARM_STARTS)
    ),
    "Drifting: 8 groups, no gain, changing rows and disagreement": World(
        8, (1000 + 950 * _WAVE).astype(int), disagreement=0.2 + 0.18 * np.cos(BATCH / 7)
    ),
    "Late: 2 groups, and a new one every 5 batches up to 16": World(
        16, 500 * (5 * (np.arange(16) - 1) <= BATCH)
    ),
}


def false_certificates(rng):
    heading(f"False `certified` in {LOOKS} looks", "Monitor", "Audit each batch", "Audit all rows")
    held = True
    for name, world in NOT_ENOUGH.items():
        found = simulate(rng, world, TRIALS)
        held &= ever(found["certified"]) <= allowed(TRIALS)
        row(name, *(ever(found[f"{who}certified"]) for who in ("", "batch ", "all ")))
    return held


def false_alarms(rng):
    heading(
        f"False `violated` in {LOOKS} looks",
        "Monitor: alarm",
        "Monitor: alarm or bound",
        "Audit each batch",
        "Audit all rows",
    )
    held = True
    for name, world in UNHARMED.items():
        found = simulate(rng, world, TRIALS)
        rates = [ever(found[k]) for k in ("alarm", "violated", "batch violated", "all violated")]
        held &= max(rates[:2]) <= allowed(TRIALS)
        row(name, *rates)
    return held


def harmed(loss, *, starts=HARM_STARTS, rows=500):
    """Eight groups gain 2 points, until one of them starts to lose."""
    return World(8, rows, one_group(8, np.where(starts <= BATCH, -loss, 0.02), 0.02))


def delays(rng):
    heading(
        "1 of 8 groups falls from 2 points to",
        "Rows a batch",
        "At batch",
        "Alarm: median batch",
        "Alarm: 90% by batch",
        "Audit all rows: median batch",
    )
    cases = [(0.04, 500, 1), *((loss, 500, HARM_STARTS) for loss in (0.01, 0.02, 0.04, 0.08))]
    for loss, rows, starts in [*cases, (0.04, 100, HARM_STARTS), (0.04, 500, 80)]:
        found = simulate(rng, harmed(loss, starts=starts, rows=rows), TRIALS // 4)
        alarms = first_look(found["alarm"]), first_look(found["alarm"], 0.9)
        row(f"−{100 * loss:g}", str(rows), str(starts), *alarms, first_look(found["all violated"]))


def waits(rng):
    heading(
        "8 groups of 500 rows a batch gain",
        "Monitor certifies: median batch",
        "90% by batch",
        "One audit has even odds at batch",
    )
    for gain in (0.01, 0.02, 0.04):
        found = simulate(rng, World(8, gain=gain), TRIALS // 4)
        planned = (found["all certified"].mean(axis=1) >= 0.5).argmax() + 1
        monitor = first_look(found["certified"]), first_look(found["certified"], 0.9)
        row(f"{100 * gain:g}", *monitor, str(planned))


def study(rng):
    streams = rng.spawn(4)
    held = false_certificates(streams[0])
    held &= false_alarms(streams[1])
    delays(streams[2])
    waits(streams[3])
    return held
