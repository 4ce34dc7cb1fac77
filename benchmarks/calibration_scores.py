"""The calibration study for real-valued losses and AUC, on synthetic rows.

Rows go through the product's own counting, cleaning and bounds. Many simulated audits share one
table, each as some groups of its own, and each is judged with the correction for its own groups.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product

import numpy as np
import polars as pl
from scipy import special

import bop_audit
from benchmarks.study import LEVEL, allowed, heading, row
from bop_audit.analysis import gains
from bop_audit.analysis.methods import methods_for
from bop_audit.schemas.spec_checks import parse_spec
from bop_audit.tables.local import local_limits
from bop_audit.tables.reading import read_table

GROUPS = 8
SIZES = (5, 30, 100, 1000, 10_000)
ROWS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Law:
    """`draw(rng, shape)` gives columns, whose true gain and its spread on a row are known."""

    draw: object
    gain: float
    sd: float
    spec: dict = field(default_factory=dict)


def as_losses(gains):
    return {"generic": np.maximum(gains, 0), "personalized": np.maximum(-gains, 0)}


def given_losses(draw, sd):
    spec = {"metric": "loss", "max_difference": 1}
    return Law(lambda rng, shape: as_losses(draw(rng, shape)), 0.0, sd, spec)


def two_points(chance):
    """A few rows lose all that they can, and the rest gain just enough to make up for it."""
    rest = chance / (1 - chance)
    return given_losses(
        lambda rng, shape: np.where(rng.random(shape) < chance, -1, rest), rest**0.5
    )


def kinds_of_people(kinds, loss, **spec):
    """Each kind is a chance, a label and two probabilities."""
    chance, label, generic, personalized = np.array(kinds, dtype=float).T
    gain = loss(label, generic) - loss(label, personalized)
    mean = chance @ gain

    def draw(rng, shape):
        kind = rng.choice(len(chance), shape, p=chance)
        return {"label": label[kind], "generic": generic[kind], "personalized": personalized[kind]}

    return Law(draw, mean, (chance @ (gain - mean) ** 2) ** 0.5, spec)


# The personalized model is surer that people are healthy, and now and then misses a case.
RARE_OUTCOME = [(0.8, 0, 0.1, 0.02), (0.17, 0, 0.3, 0.1), (0.02, 1, 0.6, 0.7), (0.01, 1, 0.9, 0.01)]
# Every law has its long tail on the side of harm.
LAWS = {
    "uniform": lambda _: given_losses(lambda rng, shape: rng.uniform(-1, 1, shape), 3**-0.5),
    "skewed": lambda _: given_losses(lambda rng, shape: 0.05 - rng.beta(0.25, 4.75, shape), 0.089),
    "1% lose heavily": lambda _: given_losses(
        lambda rng, shape: (
            0.0095 - 0.95 * (rng.random(shape) < 0.01) + rng.uniform(-0.01, 0.01, shape)
        ),
        0.0947,
    ),
    "two points, 10% lose": lambda _: two_points(0.1),
    # The hardest: just under 5% of samples have no loss at all.
    "two points, hardest": lambda rows: two_points(1 - 0.049 ** (1 / rows)),
    "`brier`, rare outcome": lambda _: kinds_of_people(
        RARE_OUTCOME, lambda y, p: (y - p) ** 2, metric="brier"
    ),
    "`net_benefit`, rare outcome": lambda _: kinds_of_people(
        RARE_OUTCOME,
        lambda y, p: np.where(y == 1, p < 0.2, (p >= 0.2) / 4),
        metric="net_benefit",
        threshold=0.2,
    ),
}


def simulate(rng, law, rows, count, *questions, prepare=None):
    """For each question, its answers for `count` groups of this many rows, as one array."""
    answers = []
    step = max(ROWS_AT_ONCE // (rows * GROUPS), 1) * GROUPS
    for start in range(0, count, step):
        shape = min(step, count - start), rows
        columns = law.draw(rng, shape)
        columns = prepare(columns) if prepare else columns
        table = pl.DataFrame({name: values.ravel() for name, values in columns.items()})
        # Names of one length sort as they were drawn, so an audit's groups stay together.
        table = table.with_columns(g=10**7 + pl.int_range(pl.len()) // rows)
        spec = parse_spec({"groups": ["g"], **law.spec})
        models = read_table(table, spec, local_limits(None)).cleaned.models
        seen = spec.condition.observe(models)
        answers.append([question(seen, spec.condition) for question in questions])
    return [np.concatenate(each) for each in zip(*answers, strict=True)]


def finding(name, required, seen, condition, *, textbook=False):
    condition = replace(condition, required_gain=required, asymptotic=textbook)
    method = methods_for(seen, condition, int(seen.rows.sum()))[0]
    return getattr(gains.assess(condition, method, level=LEVEL, family=GROUPS), name)


def swapped(columns):
    return columns | {"generic": columns["personalized"], "personalized": columns["generic"]}


def wrong_verdicts(rng, law, rows, count):
    """False `certified`, false `violated` and power: ours, and then the textbook's."""
    easier = law.gain - 0.2 * law.sd

    def both(name, required):
        return [partial(finding, name, required, textbook=each) for each in (False, True)]

    found = simulate(
        rng, law, rows, count, *both("certified", law.gain), *both("certified", easier)
    )
    # A long tail of benefit is what misleads an upper bound, so the models are swapped for it.
    failed = simulate(rng, law, rows, count, *both("violated", -law.gain), prepare=swapped)
    return [
        (found[at].mean(), failed[at].reshape(-1, GROUPS).any(axis=1).mean(), found[2 + at].mean())
        for at in (0, 1)
    ]


def count_for(rows):
    return 16_000 if rows <= 1000 else 4000


def guaranteed(rng):
    names = "false `certified`", "false `violated`", "power"
    heading("Gains", "Rows a group", *(f"{who}: {n}" for who in ("Ours", "Student") for n in names))
    held = True
    for (name, make), rows in product(LAWS.items(), SIZES):
        ours, textbook = wrong_verdicts(rng, make(rows), rows, count_for(rows))
        held &= ours[0] <= allowed(count_for(rows)) and ours[1] <= allowed(count_for(rows) / GROUPS)
        row(name, f"{rows:,}", *ours, *textbook)
    return held


def ranking(positives, *, last=0.0, better=0.0, scale=1.0, levels=None):
    """Normal scores for some positives and four times as many negatives.

    The personalized model puts the share `last` of positives at the bottom, and ranks the rest so
    well that its AUC is higher by `better`. `scale` crowds the scores together.
    """
    auc = special.ndtr(1 / 2**0.5)
    shifts = {"generic": 1.0, "personalized": 2**0.5 * special.ndtri((auc + better) / (1 - last))}

    def draw(rng, shape):
        label = np.broadcast_to(np.arange(shape[1]) < positives, shape).astype(int)
        common, columns = rng.standard_normal(shape), {"label": label}
        for model, shift in shifts.items():
            score = shift * label + 0.95**0.5 * common + 0.05**0.5 * rng.standard_normal(shape)
            if model == "personalized":
                score = np.where((rng.random(shape) < last) & (label == 1), -9, score)
            columns[model] = special.expit(scale * (score if levels is None else score > 0.5))
        return columns

    return Law(draw, better, np.nan, {"metric": "auc"})


RANKINGS = {
    "normal scores": {},
    "3% of positives ranked last": {"last": 0.03},
    "scores crowded within 0.01": {"scale": 0.01},
    "two scores, 0.003 apart": {"scale": 0.012, "levels": 2},
}


def auc_verdicts(rng, positives, count, **options):
    """False `certified`, false `violated` and power: ours, and then DeLong's."""
    law = replace(ranking(positives, **options), sd=0.25)  # so power is for a margin of 0.05
    return wrong_verdicts(rng, law, 5 * positives, count)


def auc(rng):
    names = "false `certified`", "false `violated`", "power"
    heading("Scores", "Positives", *(f"{who}: {n}" for who in ("Ours", "DeLong") for n in names))
    held = True
    for (name, options), positives in product(RANKINGS.items(), (1, 10, 50, 300, 2000)):
        count = 4000 if positives < 300 else 1600
        ours, textbook = auc_verdicts(rng, positives, count, **options)
        held &= ours[0] <= allowed(count) and ours[1] <= allowed(count / GROUPS)
        row(name, f"{positives:,}", *ours, *textbook)
    return held


SYMMETRIC = {
    "normal": lambda rng, shape: np.clip(rng.standard_normal(shape), -6, 6),
    "uniform": lambda rng, shape: rng.uniform(-(3**0.5), 3**0.5, shape),
}
PLANS = [  # law, groups, gain, sd, max_difference, required gain, power
    ("normal", 1, 0.02, 0.1, 1.0, 0.0, 0.8),
    ("normal", 8, 0.005, 0.02, 1.0, 0.0, 0.8),
    ("uniform", 8, 0.0, 0.1, 0.5, -0.02, 0.9),
    ("uniform", 1, 0.3, 0.4, 1.0, 0.0, 0.8),
    ("normal", 4, 0.05, 0.15, 1.0, 0.03, 0.5),
    ("normal", 1, 0.2, 1.0, None, 0.0, 0.8),
    ("normal", 8, 0.5, 1.0, None, 0.0, 0.8),
]


def planned_power(rng, shape, groups, gain, sd, reach, required, power, *, trials):
    rows = bop_audit.limits.plan(
        groups=groups, gain=gain, sd=sd, max_difference=reach, required_gain=required, power=power
    ).rows_per_group

    def draw(rng, size):
        each = (gain + sd * SYMMETRIC[shape](rng, size)).reshape(-1, groups * rows)
        return as_losses(each if reach else each / np.abs(each).max(axis=1, keepdims=True))

    law = Law(draw, gain, sd, {"metric": "loss", "max_difference": reach})
    [passed] = simulate(rng, law, rows, trials * groups, partial(finding, "certified", required))
    return rows, passed.reshape(-1, groups).all(axis=1).mean()


def plans(rng):
    heading(
        "Gains",
        "Groups",
        "Gain",
        "`sd`",
        "`max_difference`",
        "Required gain",
        "Rows a group",
        "Asked",
        "Reached",
    )
    held = True
    for shape, *case, asked in PLANS:
        rows, reached = planned_power(rng, shape, *case, asked, trials=4000)
        held &= abs(reached - asked) <= 0.05
        row(shape, *("none" if v is None else f"{v:,}" for v in (*case, rows)), asked, reached)
    return held


def study(rng):
    streams = rng.spawn(3)
    return all([guaranteed(streams[0]), auc(streams[1]), plans(streams[2])])
