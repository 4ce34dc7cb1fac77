"""What a tally must count for a spec."""

from collections.abc import Iterator

from bop_audit.errors import spec_error
from bop_audit.metrics.definition import Inputs, Metric
from bop_audit.schemas.input_limits import InputLimits
from bop_audit.schemas.spec import Spec
from bop_audit.tables.values import value_text
from bop_audit.tally.shape import Attribute, KeptLoss, LabelReading, Shape


def shape_of(spec: Spec) -> Shape:
    columns, tradeoff, own = spec.columns, spec.tradeoff, spec.condition
    split = tradeoff.split if tradeoff else None
    envy = spec.envy.columns if spec.envy else {}
    further = {f"envy{index}": column for index, column in enumerate(sorted(envy))}
    return Shape(
        attributes=tuple(
            Attribute(item) if isinstance(item, str) else Attribute(item.column, tuple(item.bins))
            for item in spec.groups
        ),
        label=columns.label if own.metric.needs_label or tradeoff else None,
        models={role: getattr(columns, role) for role in spec.models} | further,
        count=columns.count,
        subject=columns.subject,
        threshold=own.threshold,
        metric=None if own.metric.reads_classes else own.metric.name,
        losses=tuple(_losses(own.metric, [*spec.models[:1], *further])),
        labels_may_be_amounts=own.metric.inputs is Inputs.AMOUNTS,
        envy={
            column: {name: value_text(value) for name, value in group.items()}
            for column, group in envy.items()
        },
        score=tradeoff.score if tradeoff else None,
        split=split.column if split else None,
        fit=value_text(split.fit) if split else None,
    )


def _losses(metric: Metric, baselines: list[str]) -> Iterator[KeptLoss]:
    readings: list[LabelReading] = ["negative", "positive"] if metric.needs_label else []
    if not metric.needs_two_classes:
        readings.append("number")
    for baseline in baselines if metric.row_loss else ():
        yield from (KeptLoss(metric.name, baseline, reading) for reading in readings)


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
