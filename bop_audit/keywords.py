"""The spec's members as keyword arguments, typed and explained for an editor."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict, TypeVar

from pydantic_core import PydanticSerializationError, to_jsonable_python

from bop_audit.errors import spec_error
from bop_audit.schemas.spec import Spec

Value = str | bool | int | float
Members = Mapping[str, Any]
Function = TypeVar("Function", bound=Callable[..., Any])


class MonitorKeywords(TypedDict, total=False):
    """All but `horizon`, which means something else to a monitor."""

    groups: str | Sequence[str | Members]
    """Attribute columns. A number needs bins: `["sex", {"column": "age", "bins": [30, 50]}]`."""
    columns: Mapping[str, str | Mapping[Any, str] | None]
    """The column for each role, where it has another name: `{"label": "y_true"}`."""
    repeats: Literal["refuse", "average"]
    """`average` makes the rows of one `columns.subject` in a group one observation."""
    join_on: str | None
    """The column of ids by which the tables `generic` and `personalized` are joined to `table`."""
    arms: Mapping[str, Value]
    """What `columns.arm` calls the models: `{"generic": "v1", "personalized": "v2"}`."""
    allocation: float | None
    """For an experiment: the share who were randomly given the personalized model."""
    beyond_range: Literal["refuse", "clip"]
    """In an experiment, `clip` caps outcomes at `value_range`."""
    distinct_people: bool
    """Your promise to an experiment's monitor that each person enters one batch only."""
    competing_events: Sequence[Value]
    """The values of `columns.event` that rule the event out."""
    policy: str | None
    """The name of a set of spec members that a service's operator has configured."""
    model: Mapping[str, str | int | None] | None
    """The model under audit: `{"name": "credit", "version": "3"}`."""
    metadata: Mapping[str, str]
    """Your own text pairs, kept with the audit."""
    metric: str
    """The loss on which the two models are compared. By default, `error`."""
    metric_name: str | None
    """What the answer calls a `score` or a `loss`."""
    power: float | None
    """For `deviance`: from 1 (Poisson, the default) to 2 (Gamma)."""
    quantile: float | None
    """For `pinball`: the quantile that the models predict."""
    positive_label: Value | None
    """The positive class. By default 1, true or yes, where the classes are of that kind."""
    classes: Sequence[Value] | None
    """All class values, for data where that is ambiguous."""
    threshold: float | Mapping[str, float] | None
    """Scores from this up predict `positive_label`. Or `{"generic": 0.3, "personalized": 0.25}`."""
    costs: Mapping[str, float] | None
    """For the metric `cost`: `{"false_positive": 1, "false_negative": 5}`."""
    score_range: Sequence[float] | Mapping[str, Sequence[float]] | None
    """For `auc`: the lowest and highest possible score, or such a pair for each model."""
    max_difference: float | None
    """Your promise that the two losses on one person never differ by more. It guarantees bounds."""
    value_range: Sequence[float] | None
    """Your promise of the lowest and highest label or prediction: `[0, 20]`. It guarantees too."""
    max_weight: float | None
    """Your promise of the largest weight in the population. It guarantees weighted bounds."""
    bounds: Literal["conservative", "asymptotic"]
    """`asymptotic` asks for the textbook bounds, which have no guarantee."""
    calibration: bool
    """Also compare each model's probabilities with the outcomes, in every group."""
    required_gain: float
    """What every group must gain. -0.02 asks whether no group loses 2 percentage points."""
    epsilon: float
    """The gain that the threshold test and the testing limit are about. By default, 0.01."""
    confidence: float
    """The confidence of the verdict and of every bound. By default, 0.95."""
    guards: Sequence[Members]
    """Further conditions for a certificate: `[{"metric": "fnr", "required_gain": -0.02}]`."""
    expected_groups: Sequence[Mapping[str, Value | None]]
    """Groups that must be covered, each with a value for every attribute."""
    exclude_groups: Sequence[Mapping[str, Value | None]]
    """Groups left out, on the record: `[{"sex": "unknown"}]`."""
    fallback_groups: Sequence[Mapping[str, Value | None]]
    """Groups that keep the generic model in a mixed release."""
    chosen_in_advance: Sequence[Literal["exclude_groups", "fallback_groups"]]
    """Your promise that these lists were fixed before anybody saw results on these rows."""
    explore: str | Sequence[str | Members]
    """Further columns that form slices, but not groups. A number needs bins, as in `groups`."""
    without: Mapping[str, str]
    """For each attribute, predictions of the model trained without it: `{"race": "no_race"}`."""
    worthwhile_gain: float | None
    """The least overall gain worth asking for. By default, 1% of the generic model's risk."""
    bootstrap: Mapping[str, int]
    """Settings of the bootstrap: `{"resamples": 999, "seed": 0}`."""
    entropy: Members
    """Settings of generalized entropy: `{"alphas": [0, 1, 2], "a": 5, "c": 8}`."""
    envy: Members | None
    """Also test envy-freeness: `{"columns": {"as_male": {"sex": "male"}}}`."""
    tradeoff: Members | None
    """Also trace error against generalized entropy: `{"score": "probability"}`."""
    on_missing: Literal["error", "drop"]
    """Refuse rows with no label or prediction, which is the default, or drop and count them."""
    spellings: Literal["auto", "merge", "exact"]
    """What to do with group values that differ only in case or a trailing `.0`."""
    require_subject: bool
    """Raise a doubt unless every row's id in `columns.subject` was checked against all others."""
    accept_doubts: Sequence[str]
    """The codes of doubts that you have looked into and overrule, on the record."""


class SpecKeywords(MonitorKeywords, total=False):
    horizon: float | None
    """The time by which the models predict the event, in the unit of `columns.time`."""


def spec_document(keywords: Members) -> dict[str, Any]:
    """The keywords as the JSON that a request would hold, so that one set of checks serves both."""
    document = {}
    for name, value in keywords.items():
        try:
            document[name] = to_jsonable_python(value, fallback=_listed)
        except (AttributeError, PydanticSerializationError):
            detail = f"`{name}` must be made of text, numbers, lists and mappings."
            raise spec_error(detail, f"/{name}") from None
    for name in ("groups", "explore"):
        if isinstance(document.get(name), str):
            document[name] = [document[name]]
    return document


def _listed(value: Any) -> Any:
    """NumPy's and pandas' arrays and numbers all have `tolist`."""
    return dict(value) if isinstance(value, Mapping) else value.tolist()


def takes_spec_keywords(function: Function) -> Function:
    """Spell out `**spec` for `help` and for notebooks, which do not read type annotations."""
    signature = inspect.signature(function)
    named = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
    for name, field in Spec.model_fields.items():
        if name in signature.parameters:
            continue
        default = None if field.is_required() else to_jsonable_python(field.default)
        kind = SpecKeywords.__annotations__[name]
        named.append(
            inspect.Parameter(
                name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind
            )
        )
    members = (f"{name}: {field.description}" for name, field in Spec.model_fields.items())
    function.__signature__ = signature.replace(parameters=named)  # type: ignore[attr-defined]
    function.__doc__ = "\n".join([inspect.getdoc(function) or "", "", *members])
    return function
