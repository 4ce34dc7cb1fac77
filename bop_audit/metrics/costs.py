"""Mistakes at a price: costs that the caller gives, or those that a threshold implies.

Net benefit is from Vickers and Elkin (Medical Decision Making 26, 2006). Whoever acts at a risk of
t holds a false positive to be t/(1 − t) times as bad as a missed case.
"""

from collections.abc import Iterator
from dataclasses import replace

from bop_audit.arrays import ratio
from bop_audit.metrics.definition import Condition, Inputs, Metric
from bop_audit.metrics.observations import Observed
from bop_audit.metrics.row_losses import observe_losses
from bop_audit.tally.comparison import Comparison

_NET_BENEFITS = "generic_net_benefit", "personalized_net_benefit", "treat_all_net_benefit"


def _given_costs(condition: Condition) -> tuple[float, float]:
    assert condition.costs is not None
    return condition.costs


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
    loss_bound=_larger_cost,
    takes_costs=True,
    check=_check_costs,
    prices=_given_costs,
    observe=observe_losses,
)


def _implied_costs(condition: Condition) -> tuple[float, float]:
    assert condition.threshold is not None
    return condition.threshold.personalized / (1 - condition.threshold.personalized), 1


def _observe_net_benefit(comparison: Comparison, condition: Condition) -> Observed:
    seen, (odds, _) = observe_losses(comparison, condition), _implied_costs(condition)
    table = comparison.predicted[condition.threshold].confusion
    assert table is not None
    # A perfect model's net benefit is the share of positives, and each mistake takes its price.
    positives = ratio(table[:, 1].sum(axis=(1, 2)), table.sum(axis=(1, 2, 3)))
    costs = seen.baseline_risk, seen.risk, odds * (1 - positives)
    benefits = {name: positives - cost for name, cost in zip(_NET_BENEFITS, costs, strict=True)}
    return replace(seen, extra=benefits)


def _larger_implied_cost(condition: Condition) -> float:
    return max(_implied_costs(condition))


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
    loss_bound=_larger_implied_cost,
    merit_fields=_NET_BENEFITS[:2],
    extra_fields=_NET_BENEFITS,
    cases="cases found",
    cuts_probabilities=True,
    check=_check_threshold,
    prices=_implied_costs,
    observe=_observe_net_benefit,
)
