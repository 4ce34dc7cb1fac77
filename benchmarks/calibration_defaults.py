"""The calibration study for specs that promise no limit on losses or weights, on synthetic rows.

Such bounds rest on the largest loss and weight in the audit, so each trial is an audit of its own.
"""

from functools import partial

import numpy as np
from scipy import optimize, special

import bop_audit
from benchmarks.study import QUICK, allowed, heading, row

TRIALS = 1000
SIZES = (1000, 3000, 10_000)
WEIGHTED = {"columns": {"weight": "w"}}


def costs(draw, spread=0.5):
    """`draw` gives costs with a mean of 1. One model is 50% too high and the other 50% too low.

    Their squared errors are then equal, but a sample without the large costs favours the low one.
    """

    def table(rng, rows):
        mean = 1000 * rng.lognormal(0, spread, rows)
        return {"label": mean * draw(rng, rows), "generic": 1.5 * mean, "personalized": 0.5 * mean}

    return table


def claims(share):
    return lambda rng, rows: (rng.random(rows) < share) * rng.gamma(4, 1 / (4 * share), rows)


def log_normal(sigma):
    return lambda rng, rows: rng.lognormal(-(sigma**2) / 2, sigma, rows)


def pareto(index):
    return lambda rng, rows: (1 + rng.pareto(index, rows)) * (index - 1) / index


def wild_predictions(rng, rows):
    """The personalized model halves the squared error, and loses all of that on 0.1% of people."""
    label, noise = rng.normal(50, 10, rows), rng.standard_normal((2, rows))
    wild = (rng.random(rows) < 0.001) * 1000**0.5
    return {
        "label": label,
        "generic": label + 2**0.5 * noise[0],
        "personalized": label + noise[1] + wild,
    }


def rare_outcome(prevalence):
    """One model's risk is too high and the other's too low, with equal log loss."""

    def loss(p):
        return -prevalence * np.log(p) - (1 - prevalence) * np.log1p(-p)

    high = 4 * prevalence
    low = optimize.brentq(lambda p: loss(p) - loss(high), 1e-12, prevalence)

    def table(rng, rows):
        label = (rng.random(rows) < prevalence).astype(int)
        return {"label": label, "generic": np.full(rows, high), "personalized": np.full(rows, low)}

    return table


SQUARED = {"metric": "squared_error"}
# In every law the true gain is 0, and the long tail is on the side of harm.
LOSSES = {
    "Claims that 0.1% of people make": (costs(claims(0.001)), SQUARED),
    "Claims that 1% make": (costs(claims(0.01)), SQUARED),
    "Wild predictions for 0.1%": (wild_predictions, SQUARED),
    "Log-normal costs, σ = 2": (costs(log_normal(2)), SQUARED),
    "Log-normal costs, σ = 3": (costs(log_normal(3)), SQUARED),
    "Pareto costs, index 1.5": (costs(pareto(1.5)), SQUARED),
    "Pareto costs, index 1.1": (costs(pareto(1.1)), SQUARED),
    "`log_loss` at a prevalence of 0.2%": (rare_outcome(0.002), {"metric": "log_loss"}),
}


# No method can see this harm without a limit: it is 1,000 times any change that a sample shows.
BEYOND_THE_ALLOWANCE = {
    "One prediction for all; costs are small and even, but huge for 0.1%": (
        costs(lambda rng, rows: rng.uniform(0, 0.02, rows) + 0.99 * claims(0.001)(rng, rows), 0),
        SQUARED,
    )
}


def harm_on_the_heaviest(draw, heavy_share, their_weight):
    """Half of the heaviest people are hurt, and enough others are helped to make up for it.

    `draw` turns a uniform rank into a weight. The heaviest hold `their_weight` of the total.
    """
    hurt = min(0.5, 0.5 * (1 - their_weight) / their_weight)
    helped = hurt * their_weight / (1 - their_weight)

    def table(rng, rows):
        rank, chance, label = rng.random(rows), rng.random(rows), rng.integers(0, 2, rows)
        is_heavy = rank > 1 - heavy_share
        return {
            "label": label,
            "generic": label ^ (~is_heavy & (chance < helped)),
            "personalized": label ^ (is_heavy & (chance < hurt)),
            "w": draw(rank),
        }

    return table


def log_normal_weights(sigma, share):
    their_weight = special.ndtr(sigma + special.ndtri(share))
    return harm_on_the_heaviest(lambda u: np.exp(sigma * special.ndtri(u)), share, their_weight)


def pareto_weights(index, share):
    return harm_on_the_heaviest(lambda u: (1 - u) ** (-1 / index), share, share ** (1 - 1 / index))


def two_weights(weight, share):
    their_weight = share * weight / (share * weight + 1 - share)
    return harm_on_the_heaviest(lambda u: np.where(u > 1 - share, weight, 1.0), share, their_weight)


WEIGHTS = {
    "Log-normal weights, σ = 1; harm on the heaviest 1%": (log_normal_weights(1, 0.01), WEIGHTED),
    "Log-normal weights, σ = 2; the same": (log_normal_weights(2, 0.01), WEIGHTED),
    "Pareto weights, index 1.5; the same": (pareto_weights(1.5, 0.01), WEIGHTED),
    "The same, on `fnr`": (pareto_weights(1.5, 0.01), WEIGHTED | {"metric": "fnr"}),
    "The same, on `auc`": (pareto_weights(1.5, 0.01), WEIGHTED | {"metric": "auc"}),
    "Harm on the heaviest 2%, who weigh 25": (two_weights(25, 0.02), WEIGHTED),
}


def verdict_rates(rng, draw, rows, trials, **spec):
    """The shares of audits of one group that end `certified`, and `violated`."""
    tables = (draw(rng, rows) | {"g": np.zeros(rows, dtype=int)} for _ in range(trials))
    verdicts = [bop_audit.audit(table, groups="g", **QUICK, **spec).verdict for table in tables]
    return verdicts.count("certified") / trials, verdicts.count("violated") / trials


def wrong_verdicts(rng, laws):
    heading("Law", "Rows", "False `certified`", "False `violated`", "Asymptotic: false `certified`")
    held = True
    for name, (draw, spec) in laws.items():
        for rows in SIZES:
            rates = verdict_rates(rng, draw, rows, TRIALS, **spec)
            textbook, _ = verdict_rates(rng, draw, rows, TRIALS // 4, bounds="asymptotic", **spec)
            held &= max(rates) <= allowed(TRIALS)
            row(name, f"{rows:,}", *rates, textbook)
    return held


def normal_errors(rng, rows):
    """Grades from 0 to 20. The personalized model has 8% less squared error."""
    known, attribute, noise = np.clip(rng.standard_normal((3, rows)), -3, 3)
    generic = 10 + known
    personalized = generic + 0.08**0.5 * 1.5 * attribute
    label = personalized + 0.92**0.5 * 1.5 * noise
    return {"label": label, "generic": generic, "personalized": personalized}


def weighted_gain(rng, rows):
    """3 people in 100 gain on balance, whatever they weigh."""
    chance, label = rng.random(rows), rng.integers(0, 2, rows)
    wrong = {"generic": chance < 0.065, "personalized": chance > 0.965}
    weights = np.clip(rng.lognormal(0, 0.7, rows), None, 8)
    return {"label": label, "w": weights} | {model: label ^ each for model, each in wrong.items()}


GAINS = {
    "8% less squared error": (normal_errors, SQUARED, {"value_range": [0, 20]}),
    "3 points less error, with weights": (weighted_gain, WEIGHTED, {"max_weight": 8}),
}


def power(rng):
    heading("True gain", "Rows", "Power by default", "With its limit", "Asymptotic")
    for name, (draw, spec, limit) in GAINS.items():
        for rows in (300, *SIZES, 30_000):
            rate = partial(verdict_rates, rng, draw, rows, TRIALS // 4, **spec)
            row(name, f"{rows:,}", rate()[0], rate(**limit)[0], rate(bounds="asymptotic")[0])


def study(rng):
    streams = rng.spawn(4)
    held = [wrong_verdicts(streams[0], LOSSES), wrong_verdicts(streams[1], WEIGHTS)]
    wrong_verdicts(streams[2], BEYOND_THE_ALLOWANCE)
    power(streams[3])
    return all(held)
