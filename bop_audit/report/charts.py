"""Where the marks of each chart go. The templates draw them."""

from collections.abc import Sequence
from dataclasses import dataclass

from bop_audit.explain.measure import Measure
from bop_audit.report.scales import Scale, cropped, linear, logarithmic
from bop_audit.report.selection import key_of
from bop_audit.schemas.result_base import GroupName
from bop_audit.schemas.result_benefit import Envy, EnvyPair
from bop_audit.schemas.result_calibration import Curves
from bop_audit.schemas.result_decision import AttributeWorth, BoundedGain
from bop_audit.schemas.result_groups import GroupGain
from bop_audit.schemas.result_inequality import Entropy, RuleFigures, Solution, Tradeoff
from bop_audit.schemas.result_limits import Limits

VALUES_DRAWN = 3
ENVY_ROOM = 8
CAPS_LISTED = 6
Point = tuple[float, float]


@dataclass(frozen=True)
class Plot:
    x: Scale
    y: Scale
    lines: dict[str, list[Point]]  # as places, with y counted from the top


def _plot(x: Scale, y: Scale, lines: dict[str, list[Point]]) -> Plot:
    placed = {
        name: [(x.place(a), round(100 - y.place(b), 2)) for a, b in points]
        for name, points in lines.items()
        if points
    }
    return Plot(x, y, placed)


def gain_scale(groups: Sequence[GroupGain | BoundedGain], measure: Measure) -> Scale:
    ends = [end for group in groups for end in (group.lower, group.gain, group.upper)]
    return linear([0.0, measure.required, *ends], rate=measure.is_rate, steps=_steps(measure))


def worth_lines(attributes: Sequence[AttributeWorth]) -> list[tuple[AttributeWorth, BoundedGain]]:
    """Each attribute's own gain, followed by those of its values with the highest lower bounds."""
    lines: list[tuple[AttributeWorth, BoundedGain]] = []
    for entry in attributes:
        bounded = [value for value in entry.values if value.lower is not None]
        best = sorted(bounded, key=lambda value: -(value.lower or 0))[:VALUES_DRAWN]
        lines += [(entry, line) for line in (entry, *best)]
    return lines


def risk_scale(groups: Sequence[GroupGain], measure: Measure) -> Scale:
    risks = [measure.value(group, "personalized") for group in groups]
    return linear([0.0, *risks], rate=measure.is_rate, steps=_steps(measure))


def _steps(measure: Measure) -> int:
    """A loss can have any size, so its labels need more room."""
    return 7 if measure.is_rate else 3


def limit_plot(limits: Limits) -> Plot:
    testing = limits.testing
    assert testing.groups is not None
    assert testing.rows is not None
    curve = {point.groups: point.min_rows for point in limits.curve}
    # The curve is steep between its stored points. With this one, the dot is on the right side.
    if testing.min_rows is not None:
        curve[testing.groups] = testing.min_rows
    # The axis ends where the curve does, so that no stretch of it looks free of the limit.
    most = max(*curve, testing.groups)
    x = cropped(logarithmic(most), 1, most)
    y = logarithmic(max(*curve.values(), 2 * testing.rows), steps=8)
    lines: dict[str, list[Point]] = {
        "limit": [*sorted(curve.items())],
        "audit": [(testing.groups, testing.rows)],
    }
    return _plot(x, y, lines)


@dataclass(frozen=True)
class EntropyBars:
    """Both terms at one order, each on its own scale: one is often a thousandth of the other."""

    entries: list[Entropy]
    within: Scale
    between: Scale


def entropy_bars(entries: Sequence[Entropy]) -> EntropyBars | None:
    undefined = {e.alpha for e in entries if None in (e.total, e.within, e.between)}
    alpha = next((entry.alpha for entry in entries if entry.alpha not in undefined), None)
    chosen = list({entry.model: entry for entry in entries if entry.alpha == alpha}.values())
    if not chosen:
        return None
    between = [term for entry in chosen for term in (entry.between, entry.between_by_chance)]
    within = [entry.within for entry in chosen]
    return EntropyBars(chosen, linear([0.0, *within], steps=3), linear([0.0, *between], steps=3))


@dataclass(frozen=True)
class EnvyMatrix:
    groups: list[GroupName]
    cells: list[list[EnvyPair | None]]  # by true group, then by reported group
    pairs: list[EnvyPair]  # those in the matrix, the worst first


def envy_matrix(envy: Envy) -> EnvyMatrix:
    worst_first = sorted(envy.pairs, key=lambda pair: pair.finding != "violated")
    names = {key_of(g): g for pair in worst_first for g in (pair.group, pair.reported_as)}
    kept = list(names.values())[:ENVY_ROOM]
    kept.sort(key=lambda group: [(value is None, value) for value in group.values()])
    pairs = [pair for pair in worst_first if pair.group in kept and pair.reported_as in kept]
    found = {(key_of(pair.group), key_of(pair.reported_as)): pair for pair in pairs}
    cells = [[found.get((key_of(true), key_of(told))) for told in kept] for true in kept]
    return EnvyMatrix(kept, cells, pairs)


@dataclass(frozen=True)
class TradeoffCurves:
    error: Plot
    between: Plot
    listed: list[Solution]
    feasible: int


def tradeoff_curves(tradeoff: Tradeoff) -> TradeoffCurves | None:
    by_cap = {item.gamma: item for item in tradeoff.solutions if item.feasible}
    solutions = [by_cap[gamma] for gamma in sorted(by_cap)]
    if not solutions:
        return None
    series: dict[str, list[RuleFigures | None]] = {
        "single": [item.best_threshold.fit if item.best_threshold else None for item in solutions],
        "holdout": [item.holdout for item in solutions],
        "fit": [item.fit for item in solutions],
    }
    caps = cropped(linear(by_cap), min(by_cap), max(by_cap))

    def plot(figure: str) -> Plot:
        lines = {
            name: [
                (item.gamma, value)
                for item, rule in zip(solutions, rules, strict=True)
                if rule and (value := getattr(rule, figure)) is not None
            ]
            for name, rules in series.items()
        }
        heights = [0.0, *(value for points in lines.values() for _, value in points)]
        return _plot(caps, linear(heights, rate=figure == "error"), lines)

    last = len(solutions) - 1
    spread = sorted({round(i * last / (CAPS_LISTED - 1)) for i in range(CAPS_LISTED)})
    return TradeoffCurves(plot("error"), plot("between"), [solutions[i] for i in spread], last + 1)


def reliability_plot(curves: Curves) -> Plot:
    lines: dict[str, list[Point]] = {
        model.model: [(point.predicted, point.observed) for point in model.reliability]
        for model in curves.models
    }
    highest = max(
        (end for points in lines.values() for point in points for end in point), default=1
    )
    axis = linear([0.0, highest], rate=True)
    return _plot(axis, axis, {"ideal": [(0, 0), (axis.end, axis.end)], **lines})


def decision_plot(curves: Curves, thresholds: Sequence[float], marked: float | None) -> Plot:
    """The part in which some model does better than treating nobody, and a little below zero."""
    series = {"everybody": curves.treat_all} | {m.model: m.net_benefit for m in curves.models}
    top = max(max(max(values) for values in series.values()), 0.001)
    useful = (
        threshold
        for model in curves.models
        for threshold, benefit in zip(thresholds, model.net_benefit, strict=True)
        if benefit > top / 50
    )
    x = linear([0.0, max([*useful, marked or 0, 0.1])], rate=True)
    shown = {
        name: [point for point in zip(thresholds, values, strict=True) if point[0] <= x.end]
        for name, values in series.items()
    }
    lowest = min(value for model in curves.models for _, value in shown[model.model])
    y = linear([max(min(lowest, -top / 10), -top), top])
    lines = {name: _until_it_leaves(points, y.start) for name, points in shown.items()}
    return _plot(x, y, {"nobody": [(0, 0), (x.end, 0)], **lines})


def _until_it_leaves(points: list[Point], floor: float) -> list[Point]:
    """A line up to where it first crosses the plot's floor."""
    below = next((at for at, (_, value) in enumerate(points) if value < floor), None)
    if not below:
        return points[:below]
    (x0, y0), (x1, y1) = points[below - 1 : below + 1]
    return [*points[:below], (x0 + (x1 - x0) * (y0 - floor) / (y0 - y1), floor)]
