"""False verdicts on counts, quantiles, several classes, censored times and experiments.

In every setting the true gain equals the required one, so any certificate or violation is false.
"""

import numpy as np
import polars as pl
from scipy import special

import bop_audit
from benchmarks.study import QUICK, allowed, heading, row
from bop_audit.monitors import steps
from bop_audit.monitors.estimates import Estimates
from bop_audit.monitors.standing import standing
from bop_audit.schemas.monitor import MonitorTerms
from bop_audit.schemas.spec_checks import parse_spec
from bop_audit.tables.local import local_limits
from bop_audit.tables.reading import count_monitor_batch

TRIALS = 400
ARMS = {"metric": "score", "columns": {"arm": "arm", "value": "value"}}


def noisy_pair(random, truth, scale):
    """Two models whose errors have one distribution, so that neither gains."""
    return {
        role: truth * random.lognormal(0, scale, len(truth)) for role in ("generic", "personalized")
    }


def amounts(power=None, quantile=None):
    def draw(random, rows=2000):
        mean = random.lognormal(-2, 1, rows)
        label = random.poisson(mean) if power == 1 else mean * random.lognormal(-1, 1.4, rows)
        spec = (
            {"metric": "pinball", "quantile": quantile}
            if quantile
            else {"metric": "deviance", "power": power}
        )
        return {"label": label, **noisy_pair(random, mean, 0.5)}, spec

    return draw


def classes(metric):
    def draw(random, rows=1000):
        logits = random.normal(0, 2, (rows, 4)) + np.array([2, 0, 0, -3])
        label = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
        models = {
            role: special.softmax(logits + random.normal(size=logits.shape), axis=1)
            for role in ("generic", "personalized")
        }
        return {"label": label, **models}, {"metric": metric, "classes": [0, 1, 2, 3]}

    return draw


def censored(rows, mean_follow_up, metric="brier"):
    """The models are equally good, but err in opposite directions, so dropping rows would tell."""

    def draw(random):
        group = random.integers(0, 2, rows)
        risk = random.uniform(0.15, 0.6, rows)
        times = random.exponential([-1 / np.log1p(-risk), np.array(mean_follow_up)[group]])
        models = {"generic": risk - 0.12, "personalized": risk + 0.12}
        if metric == "auc":
            models = noisy_pair(random, risk, 0.3)
        table = {"g": group, "time": times.min(axis=0), "event": times[0] < times[1], **models}
        return table, {
            "metric": metric,
            "columns": {"time": "time", "event": "event"},
            "horizon": 1,
        }

    return draw


def experiment(rows, allocation, outcome, high=1):
    def draw(random):
        arm = np.where(random.random(rows) < allocation, "personalized", "generic")
        spec = {"allocation": allocation, "value_range": [0, high], "beyond_range": "clip"}
        return {"arm": arm, "value": outcome(random, rows) * 1.0}, ARMS | spec

    return draw


def converts(rate):
    return lambda random, rows: random.random(rows) < rate


def revenue(random, rows):
    return (random.random(rows) < 0.05) * random.lognormal(3, 1.2, rows)


SETTINGS = {
    "Poisson deviance, rare claims": amounts(power=1),
    "Gamma deviance, log-normal costs": amounts(power=2),
    "Pinball at 0.9, log-normal costs": amounts(quantile=0.9),
    "Brier, four classes": classes("brier"),
    "Log loss, four classes": classes("log_loss"),
    "Brier, 10% and 35% censored, 2,000 rows": censored(2000, (8, 1.8)),
    "Brier, 35% and 70% censored, 400 rows": censored(400, (1.8, 0.6)),
    "Brier, 70% and 90% censored, 4,000 rows": censored(4000, (0.6, 0.2)),
    "AUC, 35% and 70% censored, 2,000 rows": censored(2000, (1.8, 0.6), "auc"),
    "Arms 1:1, 30% convert": experiment(4000, 0.5, converts(0.3)),
    "Arms 1:9, 1% convert": experiment(4000, 0.1, converts(0.01)),
    "Arms 1:50, 5% convert": experiment(10_000, 1 / 51, converts(0.05)),
    "Arms 1:1, skewed revenue": experiment(10_000, 0.5, revenue, 200),
    "Arms 50:1, skewed revenue": experiment(10_000, 50 / 51, revenue, 200),
}


def false_verdicts(random, draw):
    """The share of trials in which the first group, or either kind of verdict, was wrong."""
    found = np.zeros(3)
    for _ in range(TRIALS):
        table, spec = draw(random)
        table = {"g": np.zeros(len(next(iter(table.values()))), dtype=int)} | table
        result = bop_audit.audit(table, groups="g", **spec, **QUICK)
        passed = {line.group["g"]: line.finding == "certified" for line in result.groups}
        found += [passed["0"], passed.get("1", False), result.verdict == "violated"]
    return found[:2].max() / TRIALS, found[2] / TRIALS


def monitored(random, allocation, trials=100):
    """The share of tests without a lift that are ever certified, or violated, in 100 looks."""
    spec = parse_spec({"groups": ["g"], **ARMS, "allocation": allocation, "distinct_people": True})
    terms, limits, found = MonitorTerms(spec=spec, horizon=10_000), local_limits(None), np.zeros(2)
    for _ in range(trials):
        state, seen = steps.start(terms), set()
        for look in range(100):
            table = pl.DataFrame(
                experiment(300, allocation, converts(0.2))(random)[0]
            ).with_columns(g=0)
            batch = count_monitor_batch(table, spec, limits)
            state = steps.advance(terms, state, str(look), batch, limits).state
            seen.add(standing(Estimates.of(spec, state), terms.horizon).verdict)
        found += ["certified" in seen, "violated" in seen]
    return found / trials


def study(random):
    heading("Setting", "Falsely certified", "Falsely violated")
    holds = True
    for name, draw in SETTINGS.items():
        row(name, *(rates := false_verdicts(random, draw)))
        holds &= max(rates) <= allowed(TRIALS)
    for allocation in (0.5, 0.1):
        row(
            f"A monitor over 100 looks, {allocation:.0%} treated",
            *(rates := monitored(random, allocation)),
        )
        holds &= max(rates) <= allowed(100)
    return holds
