"""The calibration study for weights, repeated people and clusters, on synthetic rows.

In every law the true gain is 0, so each `certified` and each `violated` is wrong.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.calibration_scores import GROUPS, Law, as_losses, finding, simulate, swapped
from benchmarks.study import LEVEL, allowed, heading, row

LOSS = {"metric": "loss", "max_difference": 1}
COUNT = 8000


def law_of(draw, **spec):
    return Law(draw, 0.0, np.nan, LOSS | spec)


def coins(rng, shape, up, down):
    """Gains of 1 and −1 with these chances, as a rate has them."""
    chance = rng.random(shape)
    return 1.0 * (chance < up) - (chance > 1 - down)


def unrelated_weights(rng, shape):
    return as_losses(coins(rng, shape, 0.15, 0.15)) | {"w": rng.lognormal(0, 1, shape).clip(0, 20)}


def harm_on_the_heaviest(share, weight, loses):
    def draw(rng, shape):
        heavy = rng.random(shape) < share
        gains = coins(rng, shape, ~heavy * share * weight * loses / (1 - share), heavy * loses)
        return as_losses(gains) | {"w": np.where(heavy, weight, 1) * rng.uniform(0.8, 1.2, shape)}

    return draw


# Each law, with its `max_weight`.
WEIGHTS = {
    "Log-normal weights, unrelated to the gain": (unrelated_weights, 20),
    "Harm on the heaviest 10%, who weigh 10": (harm_on_the_heaviest(0.1, 10, 0.2), 12),
    "Harm on the heaviest 2%, who weigh 25": (harm_on_the_heaviest(0.02, 25, 0.5), 30),
}


def with_ids(gains, person):
    return as_losses(gains) | {"id": person + gains.shape[1] * np.arange(len(gains))[:, None]}


def equal_visits(rng, shape):
    person = np.broadcast_to(np.arange(shape[1]) // 5, shape)
    return with_ids(np.take_along_axis(coins(rng, shape, 0.15, 0.15), person, axis=1), person)


def the_helped_return(rng, shape):
    """Whoever is helped comes five times, and the last person's visits are cut short."""
    gains = coins(rng, shape, 0.15, 0.15)
    visits = np.where(gains > 0, 5, 1)
    person = np.array([np.repeat(np.arange(shape[1]), each)[: shape[1]] for each in visits])
    return with_ids(np.take_along_axis(gains, person, axis=1), person)


def rare_heavy_losers(rng, shape):
    """1% of people lose nearly all that they can at every visit."""
    person = np.broadcast_to(np.arange(shape[1]) // 5, shape)
    own = 0.0095 - 0.95 * (rng.random(shape) < 0.01)
    return with_ids(
        np.take_along_axis(own, person, axis=1) + rng.uniform(-0.01, 0.01, shape), person
    )


REPEATS = {
    "Five equal rows a person": equal_visits,
    "Those who are helped come five times": the_helped_return,
    "Five rows a person; 1% of people lose heavily": rare_heavy_losers,
}


def clustered(effect, clusters, *, uneven=False):
    """`effect` draws each cluster's true gain, which lies within ±0.2."""

    def draw(rng, shape):
        place = np.arange(shape[1]) / shape[1]
        site = np.broadcast_to((clusters * place ** (3 if uneven else 1)).astype(int), shape)
        gain = np.take_along_axis(effect(rng, (shape[0], clusters)), site, axis=1)
        return as_losses(coins(rng, shape, 0.1 + gain / 2, 0.1 - gain / 2)) | {"site": site}

    return draw


def symmetric(rng, shape):
    return rng.uniform(-0.15, 0.15, shape)


def some_harmed(share):
    rest = 0.18 * share / (1 - share)
    return lambda rng, shape: np.where(rng.random(shape) < share, -0.18, rest)


# Each law, with the share of clusters that it harms.
CLUSTERS = {
    "Clusters differ evenly": (partial(clustered, symmetric), 0.5),
    "The same, with very unequal sizes": (partial(clustered, symmetric, uneven=True), 0.5),
    "One cluster in ten is harmed": (partial(clustered, some_harmed(0.1)), 0.1),
    "One in twenty is harmed": (partial(clustered, some_harmed(0.05)), 0.05),
}


def wrong(rng, law, rows, count, *, textbook=False):
    """The rates of a false `certified` in one group, and of a false `violated` among several."""
    passes, fails = (
        partial(finding, name, 0.0, textbook=textbook) for name in ("certified", "violated")
    )
    [passed] = simulate(rng, law, rows, count, passes)
    [failed] = simulate(rng, law, rows, count, fails, prepare=swapped)
    return passed.mean(), failed.reshape(-1, GROUPS).any(axis=1).mean()


def _heading(*names, other):
    kinds = "false `certified`", "false `violated`"
    heading(*names, *(f"{who}: {kind}" for who in ("Ours", other) for kind in kinds))


def _holds(rates, count):
    return rates[0] <= allowed(count) and rates[1] <= allowed(count / GROUPS)


def weights(rng):
    _heading("Weights, with `max_weight`", "Rows a group", other="Survey t")
    held = True
    for name, (draw, heaviest) in WEIGHTS.items():
        law = law_of(draw, columns={"weight": "w"}, max_weight=heaviest)
        for rows in (50, 200, 1000):
            ours = wrong(rng, law, rows, COUNT)
            held &= _holds(ours, COUNT)
            row(name, f"{rows:,}", *ours, *wrong(rng, law, rows, COUNT, textbook=True))
    return held


def repeats(rng):
    _heading("Visits", "Rows a group", other="As rows")
    held = True
    for name, draw in REPEATS.items():
        law = law_of(draw, columns={"subject": "id"}, repeats="average")
        for rows in (50, 500):
            ours = wrong(rng, law, rows, COUNT // 2)
            held &= _holds(ours, COUNT // 2)
            row(name, f"{rows:,}", *ours, *wrong(rng, replace(law, spec=LOSS), rows, COUNT // 2))
    return held


def clusters(rng):
    """Harm in fewer clusters than the result says it covers cannot fail the study."""
    _heading("10,000 rows a group", "Clusters", "Covered", other="Survey t")
    held = True
    for name, (make, harmed) in CLUSTERS.items():
        for count in (12, 30, 50, 100):
            law = law_of(make(count), columns={"cluster": "site"})
            ours, covered = wrong(rng, law, 10_000, COUNT // 4), 1 - LEVEL ** (1 / count) <= harmed
            held &= _holds(ours, COUNT // 4) or not covered
            textbook = wrong(rng, law, 10_000, COUNT // 8, textbook=True)
            row(name, f"{count:,}", "yes" if covered else "no", *ours, *textbook)
    return held


def cluster_power(rng):
    heading("Clusters that differ evenly, and gain 4 points", "Power", "Survey t")
    for count in (12, 30, 50, 100):
        law = law_of(clustered(symmetric, count), columns={"cluster": "site"})
        passes = (partial(finding, "certified", -0.04, textbook=each) for each in (False, True))
        row(f"{count:,}", *map(np.mean, simulate(rng, law, 10_000, COUNT // 8, *passes)))


def study(rng):
    streams = rng.spawn(4)
    held = [weights(streams[0]), repeats(streams[1]), clusters(streams[2])]
    cluster_power(streams[3])
    return all(held)
