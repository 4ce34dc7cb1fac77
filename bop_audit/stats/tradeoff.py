"""FERM-GE: the least error over mixtures of threshold rules, under a cap on entropy.

The problem is from Jin, Gim, Lee and Suh (arXiv 2202.11966). It is a linear programme with one
constraint, so its solutions lie on the lower convex hull of the rules' (entropy, error) points.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from bop_audit.arrays import Amounts, Counts, Flags, Floats, sum_by
from bop_audit.stats import entropy

Trend = Literal["rises", "falls", "flat", "mixed"]
_GROUPS_AT_ONCE = 256


@dataclass(frozen=True)
class Rules:
    """Figures for each threshold rule. Rule i predicts positive where a score's step is i or more.

    `total` is the rule's entropy index, and `between` is the part of it between groups.
    """

    error: Floats
    total: Floats
    between: Floats
    selected: Floats  # the share predicted positive


def evaluate(
    index: entropy.Index,
    group: Counts,
    positive: Flags,
    step: Counts,
    count: Amounts,
    *,
    rules: int,
    favorable_is_positive: bool,
) -> Rules:
    """The error and the inequality of every threshold rule.

    The four arrays describe cells of people, are sorted by group, and hold at least one person.

    Args:
        index: The entropy index, with a single order.
        group: The number of each cell's group.
        positive: Whether each cell's label is positive.
        step: Each cell's score, as a whole number from 0 to `rules` − 1.
        count: The people in each cell, or the sum of their weights.
        rules: The number of thresholds.
        favorable_is_positive: Whether a positive prediction is the outcome that people want.

    One group has 60 negatives at step 0 and 40 positives at step 1, so rule 1 makes no error:

    >>> index = entropy.Index(np.array([2.0]), a=1, c=1)
    >>> cells = np.array([0, 0]), np.array([False, True]), np.array([0, 1]), np.array([60, 40])
    >>> evaluate(index, *cells, rules=3, favorable_is_positive=True).error.tolist()
    [0.6, 0.0, 0.4]
    """
    by_label = sum_by(positive * rules + step, count, 2 * rules).reshape(2, rules)
    false_positives, true_positives = _at_or_above(by_label)
    # Summed and not subtracted, so that an outcome that nobody has is exactly 0 with weights too.
    true_negatives, false_negatives = np.cumsum(np.pad(by_label, ((0, 0), (1, 0))), axis=1)[:, :-1]
    people = by_label.sum()
    right = true_positives + true_negatives
    counts = np.array([false_negatives, right, false_positives])
    sign = 1 if favorable_is_positive else -1
    all_net = sign * (false_positives - false_negatives)

    group_rank = np.cumsum(np.diff(group, prepend=group[0]) > 0)
    between = np.zeros(rules)
    for first in range(0, group_rank[-1] + 1, _GROUPS_AT_ONCE):
        block = slice(*np.searchsorted(group_rank, [first, first + _GROUPS_AT_ONCE]))
        rank_in_block = group_rank[block] - first
        cells = sum_by(
            rank_in_block * rules + step[block], count[block], (rank_in_block[-1] + 1) * rules
        )
        selected = _at_or_above(cells.reshape(-1, rules))
        net = sign * (selected - sum_by(rank_in_block, count[block] * positive[block])[:, None])
        between += entropy.between_terms(index, selected[:, :1], net, people, all_net)[0].sum(0)
    return Rules(
        error=(false_positives + false_negatives) / people,
        total=entropy.total(index, counts[::sign])[0],
        between=between,
        selected=(false_positives + true_positives) / people,
    )


def _at_or_above(counts: Floats) -> Floats:
    """For each step, the number of people whose score is at that step or a higher one.

    Args:
        counts: People by `[label or group, step]`.

    >>> _at_or_above(np.array([[1.0, 2.0, 3.0]])).tolist()
    [[6.0, 5.0, 3.0]]
    """
    return np.cumsum(counts[:, ::-1], axis=1)[:, ::-1]


def frontier(total: Floats, error: Floats) -> list[int]:
    """The rules that no other beats on both entropy and error, in order of rising entropy.

    Of several equal rules, the first is kept.

    Args:
        total: Each rule's entropy index. A rule with NaN is left out.
        error: Each rule's error rate.

    Rule 3 is worse than rule 2 in both ways:

    >>> total, error = np.array([0.1, 0.2, 0.3, 0.4]), np.array([0.4, 0.35, 0.1, 0.2])
    >>> frontier(total, error)
    [0, 1, 2]
    """
    kept: list[int] = []
    for rule in np.lexsort((error, total)).tolist():
        if not np.isnan(total[rule]) and (not kept or error[rule] < error[kept[-1]]):
            kept.append(rule)
    return kept


def hull(total: Floats, error: Floats) -> list[int]:
    """The frontier's rules that no mixture of others beats (Andrew's monotone chain).

    Args:
        total: Each rule's entropy index. A rule with NaN is left out.
        error: Each rule's error rate.

    An even mixture of rules 0 and 2 has the entropy of rule 1, and less error:

    >>> total, error = np.array([0.1, 0.2, 0.3, 0.4]), np.array([0.4, 0.35, 0.1, 0.2])
    >>> hull(total, error)
    [0, 2]
    """
    kept: list[int] = []
    for new in frontier(total, error):
        while len(kept) > 1:
            second_last, last = kept[-2:]
            # Both sides are multiplied out, so that nothing is divided by 0.
            chord = (error[new] - error[second_last]) * (total[last] - total[second_last])
            if (error[last] - error[second_last]) * (total[new] - total[second_last]) <= chord:
                break
            kept.pop()
        kept.append(new)
    return kept


def best_rule(rules: list[int], total: Floats, gamma: float) -> int | None:
    """The rule with the least error among those that meet the cap, or None if none does.

    Args:
        rules: The rules to choose from, as `frontier` or `hull` gives them.
        total: Every rule's entropy index.
        gamma: The cap on the index.

    >>> best_rule([0, 1, 2], np.array([0.1, 0.2, 0.3]), gamma=0.25)
    1
    """
    meeting = int(np.searchsorted(total[rules], gamma, side="right"))
    return rules[meeting - 1] if meeting else None


def best_mixture(corners: list[int], total: Floats, gamma: float) -> dict[int, float]:
    """The weight of each rule in the mixture with the least error that meets the cap.

    The mixture has one or two rules. It is empty if the cap cannot be met.

    Args:
        corners: The rules that `hull` gives.
        total: Every rule's entropy index.
        gamma: The cap on the index.

    >>> best_mixture([0, 2], np.array([0.25, 0.5, 0.75]), gamma=0.625)
    {0: 0.25, 2: 0.75}
    """
    under_cap = best_rule(corners, total, gamma)
    if under_cap is None:
        return {}
    if under_cap == corners[-1] or total[under_cap] == gamma:
        return {under_cap: 1.0}
    over_cap = corners[corners.index(under_cap) + 1]
    weight = float((gamma - total[under_cap]) / (total[over_cap] - total[under_cap]))
    return dict(sorted({under_cap: 1 - weight, over_cap: weight}.items()))


def trend(loosest_first: Floats) -> Trend | None:
    """How the between-group term moves as the cap tightens, or None for fewer than two caps.

    The trend is mixed if any one step undoes more than half of the whole change.

    Args:
        loosest_first: The between-group term under each cap, from the loosest to the tightest.

    >>> trend(np.array([0.01, 0.02, 0.04])), trend(np.array([0.01, 0.05, 0.02]))
    ('rises', 'mixed')
    """
    if len(loosest_first) < 2:
        return None
    change, steps = loosest_first[-1] - loosest_first[0], np.diff(loosest_first)
    rounding = 1e-12 * loosest_first.max()
    if abs(change) <= rounding:
        return "mixed" if np.abs(steps).max() > rounding else "flat"
    if (-np.sign(change) * steps > abs(change) / 2).any():
        return "mixed"
    return "rises" if change > 0 else "falls"
