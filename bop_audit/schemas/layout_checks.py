"""What long form, experiments, times to an event and class probabilities need, and cannot take."""

from collections.abc import Iterator
from operator import attrgetter

from bop_audit.metrics.catalogue import METRICS
from bop_audit.metrics.definition import Inputs
from bop_audit.metrics.log_loss import LOG_LOSS
from bop_audit.schemas.spec import Spec

Faults = Iterator[tuple[str, str]]
LONG_FORM = (
    '{"columns": {"arm": "model", "value": "score"}, "join_on": "id", '
    '"arms": {"generic": "v1", "personalized": "v2"}}'
)
EXPERIMENT = (
    '{"metric": "score", "columns": {"arm": "variant", "value": "converted"}, "allocation": 0.5, '
    '"arms": {"generic": "control", "personalized": "treatment"}}'
)
TIME_TO_EVENT = '{"columns": {"time": "days", "event": "died"}, "horizon": 1825}'
TAKES_NO_CLASSES = "`{}` takes no probabilities of classes: use `log_loss` or `brier`."
_NO_CLASSES = Inputs.AMOUNTS, Inputs.LOSSES
_MORE_MODELS = "without", "envy", "tradeoff"
_SURVEY = "columns.weight", "columns.cluster"


def layout_conflicts(spec: Spec) -> Faults:
    yield from _arm_conflicts(spec)
    yield from _event_conflicts(spec)
    yield from _class_conflicts(spec)
    for index, guard in enumerate(spec.guards):
        named = {role for role, column in guard.columns or () if column}
        wanted = ["value"] if spec.columns.arm else ["generic", "personalized"]
        if guard.columns and (METRICS[guard.metric].needs_label or named != {*wanted}):
            yield (
                f"/guards/{index}/columns",
                f"A guard's own `columns` hold a `loss` or a `score`, and name {wanted}.",
            )


def _given(spec: Spec, *fields: str) -> list[str]:
    """Those of the fields that do not have their default."""
    default = Spec(groups=spec.groups)
    return [name for name in fields if attrgetter(name)(spec) != attrgetter(name)(default)]


def _unusable(spec: Spec, kind: str, *fields: str) -> Faults:
    for name in _given(spec, *fields):
        yield "/" + name.replace(".", "/"), f"{kind} cannot take `{name}`: remove it."


def _arm_conflicts(spec: Spec) -> Faults:
    columns = spec.columns
    if spec.allocation is None:
        yield from _unusable(
            spec, "An audit without `allocation`", "beyond_range", "distinct_people"
        )
    if not _given(spec, "columns.arm", "columns.value", "arms", "allocation"):
        return
    if not (columns.arm and columns.value and bool(spec.join_on) != bool(spec.allocation)):
        yield (
            "/columns/arm",
            "Rows by arm need `columns.arm`, `columns.value`, and either `join_on` or "
            "`allocation`. "
            f"Where each item has a row for each model, write {LONG_FORM}. Where each person saw "
            f"one model, write {EXPERIMENT}.",
        )
    if str(spec.arms.generic).casefold() == str(spec.arms.personalized).casefold():
        yield "/arms", "`arms` names the same arm twice: name the two models."
    in_place = "columns.generic", "columns.personalized", *_MORE_MODELS
    if spec.allocation is None:
        yield from _unusable(spec, "Long form", "columns.count", "horizon", *in_place)
        return
    unusable = *in_place, *_SURVEY, "horizon", "max_difference", "bounds", "fallback_groups"
    yield from _unusable(spec, "An experiment", *unusable)
    if METRICS[spec.metric].needs_label:
        yield "/metric", 'An experiment has outcomes: set `metric` to "score", or to "loss".'
    if spec.beyond_range == "clip" and spec.value_range is None:
        yield "/beyond_range", "`beyond_range` needs the `value_range` to clip to."
    for index in (at for at, guard in enumerate(spec.guards) if guard.max_difference):
        yield f"/guards/{index}", "An experiment's guard takes `value_range`, not `max_difference`."


def _event_conflicts(spec: Spec) -> Faults:
    if not _given(spec, "columns.time", "columns.event", "horizon", "competing_events"):
        return
    if not (spec.columns.time and spec.columns.event and spec.horizon):
        yield (
            "/horizon",
            f"A time to an event needs `columns.time`, `columns.event` and `horizon`, as in "
            f"{TIME_TO_EVENT}.",
        )
    unusable = *_SURVEY, "columns.count", "repeats", "join_on", "classes", "max_weight", "tradeoff"
    yield from _unusable(spec, "A time to an event", *unusable)
    if spec.columns.label not in (None, "label"):
        yield (
            "/columns/label",
            "`columns.time` and `columns.event` take the label's place: remove it.",
        )
    if spec.explore:
        yield (
            "/explore",
            "Censoring is estimated within each group, and a part with shorter follow-up would "
            "show the wrong risk. Move the columns of `explore` to `groups`.",
        )
    for name in (spec.metric, *(guard.metric for guard in spec.guards)):
        if METRICS[name].inputs in _NO_CLASSES or name == LOG_LOSS.name:
            fix = "use `brier`, `auc`, `net_benefit`, `cost` or a rate"
            yield "/metric", f"`{name}` is not built for a time to an event: {fix}."


def metric_without_classes(spec: Spec) -> str | None:
    """One that would read the models' columns as amounts or as losses."""
    own = (each.metric for each in spec.conditions if not each.prefix)
    return next((metric.name for metric in own if metric.inputs in _NO_CLASSES), None)


def _class_conflicts(spec: Spec) -> Faults:
    mapped = [getattr(spec.columns, role) for role in spec.models]
    if any(isinstance(each, dict) for each in mapped):
        if any(not isinstance(each, dict) or {*each} != {*spec.class_names} for each in mapped):
            yield "/columns", "Both models, and any `classes`, must name the same classes."
        yield from _unusable(spec, "A column for each class", "join_on", "horizon", "tradeoff")
        if name := metric_without_classes(spec):
            yield "/metric", TAKES_NO_CLASSES.format(name)
    if not spec.has_several_classes:
        return
    yield from _unusable(spec, "An audit of over two classes", "tradeoff")
    for condition in spec.conditions:
        metric = condition.metric
        if metric.inputs in _NO_CLASSES and not condition.prefix:
            continue
        if (metric.needs_two_classes or spec.scores_one_class) and spec.positive_label is None:
            yield "/positive_label", "Set `positive_label` to the class to take against the rest."
            return
        if metric.reads_classes and spec.scores_one_class and condition.threshold is None:
            yield (
                "/threshold",
                f"Beside `auc`, `calibration` or a threshold, `{metric.name}` is about one class "
                "against the rest. Give it a `threshold`, or audit it by itself.",
            )
