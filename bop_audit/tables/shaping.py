"""What a tally must count for a spec."""

from dataclasses import astuple

import orjson

from bop_audit.errors import spec_error
from bop_audit.metrics.definition import Condition, Inputs, Metric
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.schemas.spec import Spec
from bop_audit.tables.values import value_text
from bop_audit.tally.shape import Attribute, Averaging, KeptLoss, LabelReading, Shape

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
    comparisons = [(own.metric, baseline) for baseline in [*spec.models[:1], *further]]
    comparisons += [(guard.metric, "generic") for guard in guards]
    thresholds = {guard.threshold for guard in guards if guard.threshold} - {own.threshold}
    ranked = tuple(baseline for metric, baseline in comparisons if metric.inputs is Inputs.RANKS)
    return Shape(
        attributes=tuple(
            Attribute(item) if isinstance(item, str) else Attribute(item.column, tuple(item.bins))
            for item in [*spec.groups, *spec.explore]
        ),
        explored=len(spec.explore),
        label=columns.label if own.metric.needs_label or tradeoff else None,
        models={role: getattr(columns, role) for role in spec.models} | further,
        count=columns.count,
        subject=columns.subject,
        weight=columns.weight,
        cluster=columns.cluster,
        stratum=columns.stratum,
        averaging=_averaging(spec, list(further)) if spec.repeats == "average" else None,
        threshold=own.threshold,
        guard_thresholds=tuple(sorted(filter(None, thresholds), key=astuple)),
        metric=None if own.metric.reads_classes else own.metric.name,
        losses=tuple(
            KeptLoss(metric.name, baseline, reading)
            for metric, baseline in comparisons
            for reading in _readings(metric, amounts)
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
    )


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


def _readings(metric: Metric, labels_may_be_amounts: bool) -> list[LabelReading]:
    """The readings of the label under which a metric's losses must be kept."""
    if metric.row_loss is None:
        return []
    if not metric.needs_label:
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
