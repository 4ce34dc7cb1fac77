"""What a tally must count for a spec."""

from dataclasses import astuple

import orjson

from bop_audit.errors import spec_error
from bop_audit.metrics.definition import Condition, Inputs
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.schemas.spec import Spec
from bop_audit.tables.values import value_text
from bop_audit.tally.shape import Attribute, Averaging, LabelReading, Shape

# The spec's fields on which placements depend, and those on which people's means do.
_RANKED_UNDER = {"positive_label", "classes", "spellings", "exclude_groups", "fallback_groups"}
_AVERAGED_UNDER = {"repeats", "metric", "costs", *_RANKED_UNDER}


def shape_of(spec: Spec) -> Shape:
    columns, tradeoff, (own, *guards) = spec.columns, spec.tradeoff, spec.conditions
    split = tradeoff.split if tradeoff else None
    envy = spec.envy.columns if spec.envy else {}
    further = {f"envy{index}": column for index, column in enumerate(sorted(envy))}
    further |= {f"without{index}": spec.without[a] for index, a in enumerate(sorted(spec.without))}
    amounts = own.metric.inputs is Inputs.AMOUNTS
    # Further columns are compared on the audit's own metric alone.
    comparisons = [(own, baseline) for baseline in [*spec.models[:1], *further]]
    comparisons += [(guard, "generic") for guard in guards]
    thresholds = {guard.threshold for guard in guards if guard.threshold} - {own.threshold}
    ranked = tuple(role for each, role in comparisons if each.metric.inputs is Inputs.RANKS)
    holds_classes = own.metric.reads_classes or (bool(own.prefix) and not spec.scores_one_class)
    metric = None if holds_classes else own.metric.name
    inputs = _inputs(spec, further)
    return Shape(
        attributes=tuple(
            Attribute(item) if isinstance(item, str) else Attribute(item.column, tuple(item.bins))
            for item in [*spec.groups, *spec.explore]
        ),
        explored=len(spec.explore),
        label=columns.event or (columns.label if own.metric.needs_label or tradeoff else None),
        models={role: columns.value or _name(getattr(columns, role)) for role in spec.models}
        | further,
        count=columns.count,
        subject=columns.subject,
        weight=columns.weight or columns.time,
        cluster=columns.cluster,
        stratum=columns.stratum,
        averaging=_averaging(spec, list(further)) if spec.repeats == "average" else None,
        threshold=own.threshold,
        guard_thresholds=tuple(sorted(filter(None, thresholds), key=astuple)),
        metric=metric,
        losses=tuple(
            condition.kept(baseline, reading)
            for condition, baseline in comparisons
            for reading in _readings(condition, amounts)
        ),
        labels_may_be_amounts=amounts,
        ranked=ranked,
        ranked_under=_as_json(spec, _RANKED_UNDER if ranked else set()),
        score_ranges=spec.score_ranges,
        calibration=spec.calibration,
        envy={
            column: {name: value_text(value) for name, value in group.items()}
            for column, group in envy.items()
        },
        without=tuple(sorted(spec.without)),
        score=tradeoff.score if tradeoff else None,
        split=split.column if split else None,
        fit=value_text(split.fit) if split else None,
        guard_columns={
            guard.columns.prefix + role: guard.columns.value or getattr(guard.columns, role)
            for guard in spec.guards
            if guard.columns
            for role in spec.models
        },
        inputs=inputs,
        prepared_under=_prepared_under(spec, is_prepared=bool(inputs)),
        has_arms=spec.allocation is not None,
        has_follow_up=spec.horizon is not None,
        has_totals=spec.calibration and amounts,
    )


def _name(column: str | dict[str, str]) -> str:
    return column if isinstance(column, str) else ", ".join(column.values())


def _inputs(spec: Spec, further: dict[str, str]) -> dict[str, str]:
    """The columns to read, where the models' are made from others."""
    columns, inputs = spec.columns, dict(further)
    for guard in spec.guards:
        if guard.columns:
            inputs |= {guard.columns.prefix + role: name for role, name in guard.columns if name}
    if columns.arm and columns.value:
        ids = {"id": spec.join_on} if spec.join_on else {}
        return inputs | {"arm": columns.arm, "value": columns.value} | ids
    for role in spec.models:
        if isinstance(named := getattr(columns, role), str):
            inputs[role] = named
        else:
            inputs |= {f"{role}/{at}": named[name] for at, name in enumerate(spec.class_names)}
    if columns.time:
        return inputs | {"time": columns.time}
    is_mapped = isinstance(columns.personalized, dict)
    return inputs if is_mapped or spec.scores_one_class or has_class_losses(spec) else {}


def has_class_losses(spec: Spec) -> bool:
    return any(each.prefix and each.metric.needs_label for each in spec.conditions)


def _prepared_under(spec: Spec, *, is_prepared: bool) -> str:
    fields = {"power", "quantile"} & {spec.condition.metric.parameter_name or ""}
    if is_prepared:
        fields |= {"columns", "metric", "classes", "arms", "join_on", "allocation", "horizon"}
    if spec.allocation:
        fields |= {"value_range", "beyond_range", "guards"}
    if spec.horizon or spec.scores_one_class:
        fields |= {"positive_label", "competing_events", "spellings", "exclude_groups"}
    return _as_json(spec, fields)


def conditions_on(spec: Spec, baseline: str) -> dict[str, Condition]:
    """What is asked of a baseline column, by question. Further columns face the metric alone."""
    conditions = [spec.condition]
    if baseline in spec.models:
        conditions = [*spec.side_rates, *spec.conditions]
    return {condition.question: condition for condition in conditions}


def _averaging(spec: Spec, further: list[str]) -> Averaging:
    questions = (
        f"{baseline}:{question}"
        for baseline in [*spec.models[:1], *further]
        for question in conditions_on(spec, baseline)
    )
    return Averaging(_as_json(spec, _AVERAGED_UNDER), tuple(sorted(questions)))


def _as_json(spec: Spec, fields: set[str]) -> str:
    return orjson.dumps(
        spec.model_dump(mode="json", include=fields, exclude_defaults=True)
    ).decode()


def _readings(condition: Condition, labels_may_be_amounts: bool) -> list[LabelReading]:
    """The readings of the label under which a metric's losses must be kept."""
    metric = condition.metric
    if metric.row_loss is None:
        return []
    if condition.is_given or metric.needs_amounts:
        return ["number"]
    if labels_may_be_amounts and not metric.needs_two_classes:
        return ["negative", "positive", "number"]
    return ["negative", "positive"]


def checked_shape(spec: Spec, limits: InputLimits) -> Shape:
    if len(spec.groups) > limits.max_attributes:
        raise spec_error(
            f"`groups` names {len(spec.groups)} attributes, over the limit of "
            f"{limits.max_attributes}: name fewer.",
            "/groups",
            "too_many_attributes",
        )
    if len(spec.classes or ()) > limits.max_classes:
        raise spec_error(
            f"`classes` is over the limit of {limits.max_classes:,} classes: merge some.",
            "/classes",
            "too_many_classes",
        )
    return shape_of(spec)
