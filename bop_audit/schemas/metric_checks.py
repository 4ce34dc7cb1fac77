"""Settings that a spec's metrics lack, or cannot use. Each fault comes with its JSON pointer."""

from collections.abc import Iterator

from bop_audit.metrics.amounts import PINBALL
from bop_audit.metrics.catalogue import METRICS
from bop_audit.metrics.definition import Condition, Inputs
from bop_audit.schemas.members import Guard
from bop_audit.schemas.spec import Spec

Faults = Iterator[tuple[str, str]]


def metric_conflicts(spec: Spec) -> Faults:
    own, *guards = conditions = spec.conditions
    yield from _settings(own, "")
    if own.metric.is_rate and spec.envy and spec.envy.tolerance >= 1:
        yield "/envy/tolerance", _beyond_bound(own, "envy.tolerance")
    if not own.metric.needs_label and spec.threshold is not None:
        yield (
            "/threshold",
            f"Under `{spec.metric}` the model columns are not predictions: remove `threshold`.",
        )
    if spec.tradeoff and own.metric.needs_amounts:
        yield "/tradeoff", f"`tradeoff` is for two classes, and `{spec.metric}` is not: remove it."
    if guards and len(spec.models) < 2:
        yield "/guards", "Guards compare two models: name both columns, or remove `guards`."
    else:
        yield from _guard_conflicts(spec)
    yield from _unused_settings(spec, conditions)
    yield from _score_conflicts(spec)
    yield from _promise_conflicts(spec)


def _settings(condition: Condition, pointer: str) -> Faults:
    check = condition.metric.check
    faults = list(check(condition)) if check else []
    yield from ((f"{pointer}/{member}", detail) for member, detail in faults)
    bound = None if faults else condition.natural_bound
    if bound is not None and abs(condition.required_gain) >= bound:
        yield f"{pointer}/required_gain", _beyond_bound(condition, "required_gain")


def _beyond_bound(condition: Condition, member: str) -> str:
    name, bound = condition.metric.name, condition.natural_bound
    if condition.metric.is_rate:
        return (
            f"For `{name}`, `{member}` is a share of rows, between -1 and 1: for 2 percentage "
            "points write 0.02."
        )
    return (
        f"No gain in `{name}` can lie outside -{bound:g} to {bound:g} here, so `{member}` must lie "
        "between those. It is in the metric's own unit, not in per cent."
    )


def _guard_conflicts(spec: Spec) -> Faults:
    own, *guards = spec.conditions
    holds_classes = own.metric.reads_classes and own.threshold is None
    for index, guard in enumerate(guards):
        name, pointer = guard.metric.name, f"/guards/{index}"
        yield from _settings(guard, pointer)
        if own.metric.needs_amounts and guard.metric.needs_two_classes:
            yield pointer, f"`{name}` is for two classes, and `{spec.metric}` is not: remove it."
        if guard.prefix or (spec.has_several_classes and guard.metric.needs_two_classes):
            continue
        if guard.metric.needs_amounts and own.metric.inputs is not Inputs.AMOUNTS:
            yield pointer, f"`{name}` is for amounts, and `{spec.metric}` is not: remove the guard."
        elif not (own.metric.needs_label and guard.metric.needs_label):
            given = name if own.metric.needs_label else spec.metric
            yield (
                "/guards",
                f"`{given}` reads the model columns as each row's result, which no other metric "
                "can share. Give a guard on `loss` or `score` its own `columns`, or remove the "
                f"guard on `{name}`.",
            )
        elif holds_classes and (guard.threshold or not guard.metric.reads_classes):
            yield (
                "/threshold",
                f"The guard on `{name}` reads the model columns as scores, but `{spec.metric}` as "
                "classes: give the audit a `threshold` too.",
            )
        elif guard.metric.reads_classes and not spec.predicts_classes and guard.threshold is None:
            yield (
                "/guards",
                f"The guard on `{name}` needs predicted classes: set `threshold`, in the spec or "
                "in the guard.",
            )
    questions = [
        (
            c.metric.name,
            c.metric.parameter,
            c.prefix,
            c.metric.reads_classes and c.threshold,
            c.metric.takes_costs and c.costs,
        )
        for c in spec.conditions
    ]
    if len(set(questions)) < len(questions):
        yield (
            "/guards",
            "A metric appears twice among `metric` and `guards`, with the same settings: keep one.",
        )


def _unused_settings(spec: Spec, conditions: list[Condition]) -> Faults:
    """A setting that is ignored would let its author believe that it was applied."""
    inherit = [
        condition
        for condition, guard in zip(conditions, [None, *spec.guards], strict=True)
        if guard is None or guard.costs is None
    ]
    if spec.costs and not any(condition.metric.takes_costs for condition in inherit):
        yield "/costs", "`costs` is only for the metric `cost`: set `metric` to it, or remove them."
    for index, (guard, condition) in enumerate(zip(spec.guards, conditions[1:], strict=True)):
        unused = {
            "costs": guard.costs and not condition.metric.takes_costs,
            "threshold": guard.threshold is not None and not condition.metric.reads_classes,
        }
        for member in (member for member, is_unused in unused.items() if is_unused):
            yield (
                f"/guards/{index}/{member}",
                f"`{guard.metric}` does not use `{member}`: remove it from that guard.",
            )
    for pointer, given, used in _askers(spec):
        names = {each.metric.parameter_name for each in used}
        for name, metric in (("power", "deviance"), ("quantile", "pinball")):
            if getattr(given, name) is not None and name not in names:
                yield (
                    f"{pointer}/{name}",
                    f"`{name}` is only for `{metric}`: use it, or remove this.",
                )
        if given.metric == PINBALL.name and not (given.quantile or spec.quantile):
            yield f"{pointer}/quantile", "`pinball` needs the `quantile` predicted, such as 0.9."
        if given.metric_name and METRICS[given.metric].needs_label:
            yield (
                f"{pointer}/metric_name",
                "`metric_name` is only for `loss` and `score`: remove it.",
            )
    if spec.score_range and all(c.metric.inputs is not Inputs.RANKS for c in conditions):
        yield "/score_range", "`score_range` is only for `auc`: use that metric, or remove it."


def _promise_conflicts(spec: Spec) -> Faults:
    if spec.max_weight is not None and spec.columns.weight is None:
        yield "/max_weight", "`max_weight` needs weights: name `columns.weight`, or remove it."
    for pointer, given, users in _askers(spec):
        if given.value_range is not None and (
            fault := _range_fault(*given.value_range, users=users)
        ):
            yield f"{pointer}/value_range", fault


def _askers(spec: Spec) -> Iterator[tuple[str, Spec | Guard, list[Condition]]]:
    """The spec and each guard, with the conditions that their settings can reach."""
    conditions = spec.conditions
    yield "", spec, conditions
    for index, guard in enumerate(spec.guards):
        yield f"/guards/{index}", guard, [conditions[index + 1]]


def _range_fault(low: float, high: float, *, users: list[Condition]) -> str | None:
    metrics = [each.metric for each in users if each.value_range == (low, high)]
    if not high - low >= 1e-30:
        return "`value_range` must have the lowest value first and a higher one next: [0, 20]."
    if not metrics and users[0].metric.loss_bound is None:
        return f"No range limits `{users[0].metric.name}` here: give `max_difference` in its place."
    if not metrics:
        return f"`{users[0].metric.name}` has a limit of its own: remove `value_range`."
    if all(each.inputs is Inputs.PROBABILITIES for each in metrics) and (low < 0 or high > 1):
        return (
            f"Under `{metrics[0].name}`, `value_range` limits the probabilities, so it must lie "
            "from 0 to 1, as in [0.01, 0.99]."
        )
    return None


def _score_conflicts(spec: Spec) -> Faults:
    ranges, own = spec.score_ranges, spec.condition
    if any(low >= high for low, high in (ranges.generic, ranges.personalized)):
        yield "/score_range", "`score_range` must have the lowest score first, as in [0, 100]."
    holds_scores = own.metric.needs_label and (own.threshold or not own.metric.reads_classes)
    if spec.calibration and not (spec.models and (holds_scores or spec.has_several_classes)):
        yield (
            "/calibration",
            "`calibration` needs models that give probabilities: set `threshold`, or a `metric` "
            "such as `brier`.",
        )
