"""Mistakes at a price: costs that the caller gives, or those that a threshold implies.

Net benefit is from Vickers and Elkin (Medical Decision Making 26, 2006). Whoever acts at a risk of
t holds a false positive to be t/(1 − t) times as bad as a missed case.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bop_audit.arrays import Bins, Counts, ratio
from bop_audit.metrics.definition import Condition, Inputs, Metric
from bop_audit.metrics.observations import Observed, RealGains
from bop_audit.tally.cleaned import Comparison

_NET_BENEFITS = "generic_net_benefit", "personalized_net_benefit", "treat_all_net_benefit"


def _confusion(comparison: Comparison, condition: Condition) -> Counts:
    table = comparison.predicted[condition.threshold].confusion
    assert table is not None
    return table


def _priced(table: Counts, false_positive: float, false_negative: float) -> Observed:
    """`table` counts people by group, label, and each model's class."""
    rows, by_label = table.sum(axis=(1, 2, 3)), table.sum(axis=(2, 3))
    prices = np.array([[0, false_positive], [false_negative, 0]])  # by label and predicted class
    baseline = ratio((table.sum(axis=3) * prices).sum(axis=(1, 2)), rows)
    risk = ratio((table.sum(axis=2) * prices).sum(axis=(1, 2)), rows)

    # A row gains a price, loses one, or is predicted alike by both models.
    gains = np.array([false_positive, -false_positive, false_negative, -false_negative, 0])
    changed = table[:, [0, 0, 1, 1], [1, 0, 0, 1], [0, 1, 1, 0]]
    counts = np.column_stack([changed, rows - changed.sum(axis=1)])
    net = changed[:, 0::2] - changed[:, 1::2]
    gain = ratio(net[:, 0] * false_positive + net[:, 1] * false_negative, rows)
    group, kind = np.nonzero(counts)
    bins = Bins(
        len(rows), group, counts[group, kind].astype(float), gains[kind], np.zeros(len(kind))
    )
    sample = RealGains(
        squares=(counts * (gains - np.nan_to_num(gain)[:, None]) ** 2).sum(axis=1),
        rarer_label_rows=by_label.min(axis=1),
        largest=float(np.abs(bins.mean).max(initial=0)),
        bins=bins,
    )
    return Observed(rows, baseline, risk, gain, sample)


def _given_costs(condition: Condition) -> tuple[float, float]:
    assert condition.costs is not None
    return condition.costs


def _observe_cost(comparison: Comparison, condition: Condition) -> Observed:
    return _priced(_confusion(comparison, condition), *_given_costs(condition))


def _larger_cost(condition: Condition) -> float:
    return max(_given_costs(condition))


def _check_costs(condition: Condition) -> Iterator[tuple[str, str]]:
    if condition.costs is None:
        yield (
            "costs",
            '`cost` needs the price of each mistake: add `costs`, such as {"false_positive": 1, '
            '"false_negative": 5}.',
        )
    elif not any(condition.costs):
        yield "costs", "With both `costs` at 0 no model can gain: give at least one a price."


COST = Metric(
    name="cost",
    words="cost",
    inputs=Inputs.CLASSES,
    needs_two_classes=True,
    reach=_larger_cost,
    takes_costs=True,
    check=_check_costs,
    observe=_observe_cost,
)


def _odds(condition: Condition) -> float:
    assert condition.threshold is not None
    return condition.threshold.personalized / (1 - condition.threshold.personalized)


def _observe_net_benefit(comparison: Comparison, condition: Condition) -> Observed:
    table, odds = _confusion(comparison, condition), _odds(condition)
    seen = _priced(table, odds, 1)
    # A perfect model's net benefit is the share of positives, and each mistake takes its price.
    positives = ratio(table[:, 1].sum(axis=(1, 2)), seen.rows)
    costs = seen.baseline_risk, seen.risk, odds * (1 - positives)
    benefits = {name: positives - cost for name, cost in zip(_NET_BENEFITS, costs, strict=True)}
    return replace(seen, extra=benefits)


def _larger_implied_cost(condition: Condition) -> float:
    return max(_odds(condition), 1)


def _check_threshold(condition: Condition) -> Iterator[tuple[str, str]]:
    threshold = condition.threshold
    if threshold is None or not 0 < threshold.personalized < 1:
        yield (
            "threshold",
            "`net_benefit` needs a `threshold` above 0 and below 1: the risk at which you would "
            "act, such as 0.15 for 15%.",
        )
    elif threshold.generic != threshold.personalized:
        yield (
            "threshold",
            "Under `net_benefit` the `threshold` also prices the mistakes, so both models must "
            "share one. Give one number, or use `cost` with `costs`.",
        )


NET_BENEFIT = Metric(
    name="net_benefit",
    words="net benefit",
    explanation=(
        "Net benefit is the cases found for each person, less false alarms at the price that the "
        "threshold implies: 0.01 is one more case found in 100 people, with no more false alarms."
    ),
    inputs=Inputs.CLASSES,
    needs_two_classes=True,
    reach=_larger_implied_cost,
    merit_fields=_NET_BENEFITS[:2],
    extra_fields=_NET_BENEFITS,
    cuts_probabilities=True,
    check=_check_threshold,
    observe=_observe_net_benefit,
)
