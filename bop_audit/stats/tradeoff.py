"""FERM-GE: the least error over mixtures of threshold rules, under a cap on entropy.

The problem is from Jin, Gim, Lee and Suh (arXiv 2202.11966). It is a linear programme with one
constraint, so its solutions lie on the lower convex hull of the rules' (entropy, error) points.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from bop_audit.arrays import Counts, Flags, Floats, sum_by
from bop_audit.stats import entropy

Trend = Literal["rises", "falls", "flat", "mixed"]
_GROUPS_AT_ONCE = 256


@dataclass(frozen=True)
class Rules:
    """Figures of each rule i, which predicts positive for a score's step at or above i."""

    error: Floats
    total: Floats
    between: Floats
    selected: Floats  # the share predicted positive


def evaluate(
    index: entropy.Index,
    group: Counts,
    positive: Flags,
    step: Counts,
    count: Counts,
    *,
    rules: int,
    favorable_is_positive: bool,
) -> Rules:
    """From counts sorted by group, with somebody in them, and an index of a single order."""
    by_label = sum_by(positive * rules + step, count, 2 * rules).reshape(2, rules)
    false_in, true_in = _at_or_above(by_label)
    false_out = by_label[1].sum() - true_in
    people = by_label.sum()
    counts = np.array([false_out, people - false_out - false_in, false_in]).astype(np.int64)
    sign = 1 if favorable_is_positive else -1
    all_net = sign * (false_in - false_out)

    place = np.cumsum(np.diff(group, prepend=group[0]) > 0)
    between = np.zeros(rules)
    for first in range(0, place[-1] + 1, _GROUPS_AT_ONCE):
        part = slice(*np.searchsorted(place, [first, first + _GROUPS_AT_ONCE]))
        local = place[part] - first
        cells = sum_by(local * rules + step[part], count[part], (local[-1] + 1) * rules)
        selected = _at_or_above(cells.reshape(-1, rules))
        net = sign * (selected - sum_by(local, count[part] * positive[part])[:, None])
        between += entropy.between_terms(index, selected[:, :1], net, people, all_net)[0].sum(0)
    return Rules(
        error=(false_in + false_out) / people,
        total=entropy.total(index, counts[::sign])[0],
        between=between,
        selected=(false_in + true_in) / people,
    )


def _at_or_above(counts: Floats) -> Floats:
    return np.cumsum(counts[:, ::-1], axis=1)[:, ::-1]


def frontier(total: Floats, error: Floats) -> list[int]:
    """Rules that no other beats on both counts, by rising total. Of equal rules, the first."""
    kept: list[int] = []
    for rule in np.lexsort((error, total)).tolist():
        if not np.isnan(total[rule]) and (not kept or error[rule] < error[kept[-1]]):
            kept.append(rule)
    return kept


def hull(total: Floats, error: Floats) -> list[int]:
    """The frontier's rules that no mixture of others beats (Andrew's monotone chain)."""
    kept: list[int] = []
    for new in frontier(total, error):
        while len(kept) > 1:
            old, last = kept[-2:]
            chord = (error[new] - error[old]) * (total[last] - total[old])
            if (error[last] - error[old]) * (total[new] - total[old]) <= chord:
                break
            kept.pop()
        kept.append(new)
    return kept


def best_rule(rules: list[int], total: Floats, gamma: float) -> int | None:
    """The last of a frontier's or hull's rules that meets the cap."""
    meeting = int(np.searchsorted(total[rules], gamma, side="right"))
    return rules[meeting - 1] if meeting else None


def best_mixture(corners: list[int], total: Floats, gamma: float) -> dict[int, float]:
    """Weights by rule, from the hull's rules. Empty if the cap cannot be met."""
    inside = best_rule(corners, total, gamma)
    if inside is None:
        return {}
    if inside == corners[-1] or total[inside] == gamma:
        return {inside: 1.0}
    outside = corners[corners.index(inside) + 1]
    weight = float((gamma - total[inside]) / (total[outside] - total[inside]))
    return dict(sorted({inside: 1 - weight, outside: weight}.items()))


def trend(loosest_first: Floats) -> Trend | None:
    """How the between-group term moves as the cap tightens."""
    if len(loosest_first) < 2:
        return None
    change, steps = loosest_first[-1] - loosest_first[0], np.diff(loosest_first)
    rounding = 1e-12 * loosest_first.max()
    if abs(change) <= rounding:
        return "mixed" if np.abs(steps).max() > rounding else "flat"
    if (-np.sign(change) * steps > abs(change) / 2).any():
        return "mixed"
    return "rises" if change > 0 else "falls"
