"""Turn a JSON object into a spec, refusing members that are unknown, wrong or at odds."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from bop_audit.errors import Fault, Invalid
from bop_audit.metrics.definition import Inputs
from bop_audit.schemas import members
from bop_audit.schemas.hints import hint
from bop_audit.schemas.layout_checks import layout_conflicts
from bop_audit.schemas.members import BinnedAttribute, GroupValues
from bop_audit.schemas.metric_checks import metric_conflicts
from bop_audit.schemas.spec import Spec

M = TypeVar("M", bound=members.Member)
_SHOWN = 10
_PLAINLY = {
    "missing": "is required",
    "extra_forbidden": "is unknown here: see /docs",
    "model_type": "should be a JSON object",
    "model_attributes_type": "should be a JSON object",
}
_PARENTS: dict[str, type[members.Member]] = {
    "": Spec,
    "groups": BinnedAttribute,
    "explore": BinnedAttribute,
    "columns": members.Columns,
    "model": members.ModelRef,
    "guards": members.Guard,
    "bootstrap": members.BootstrapSpec,
    "entropy": members.EntropySpec,
    "envy": members.EnvySpec,
    "tradeoff": members.TradeoffSpec,
    "split": members.Split,
    "threshold": members.ModelThresholds,
    "score_range": members.ModelRanges,
    "costs": members.Costs,
    "arms": members.Arms,
}
_TAGS = ("<name>", "<binned>", "<one>", "<each>")  # name a branch of a union, not a member
_VALUE_BRANCHES = ("str", "bool", "constrained-int", "float")


def parse_spec(document: object) -> Spec:
    try:
        spec = Spec.model_validate(document)
    except ValidationError as error:
        faults = list(dict.fromkeys(explain(cause) for cause in error.errors()[:100]))
    else:
        faults = [Fault(detail, pointer=pointer) for pointer, detail in _conflicts(spec)]
    if faults:
        shown = faults[:_SHOWN]
        raise Invalid("invalid_spec", " ".join(fault.detail for fault in shown), shown)
    return spec


def parse_members(kind: type[M], document: object, code: str = "invalid_request") -> M:
    """Like `parse_spec`, for any other object in a request."""
    try:
        return kind.model_validate(document)
    except ValidationError as error:
        raise refusal_of(error.errors(), code) from None


def refusal_of(causes: Sequence[ErrorDetails], code: str = "invalid_request") -> Invalid:
    """Pydantic's complaints about an object in a request, in plain words."""
    faults = []
    for cause in causes[:_SHOWN]:
        name = f"`{'.'.join(map(str, cause['loc']))[:200]}`" if cause["loc"] else "The body"
        message = _PLAINLY.get(cause["type"], f"is not allowed: {cause['msg']}")
        faults.append(Fault(f"{name} {message}.", json_pointer(cause["loc"])))
    return Invalid(code, " ".join(fault.detail for fault in faults), faults)


def json_pointer(path: Iterable[Any]) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in path)


def explain(cause: ErrorDetails) -> Fault:
    path = [step for step in cause["loc"] if step not in _TAGS]
    message = cause["msg"].removeprefix("Input ")
    if cause["type"] == "extra_forbidden":
        parent = next((step for step in reversed(path[:-1]) if isinstance(step, str)), "")
        is_guards = path[0] == "guards" and parent == "columns"
        known = list(
            (members.GuardColumns if is_guards else _PARENTS.get(parent, Spec)).model_fields
        )
        message = f"is not a spec field. {hint(str(path[-1]), known)}".removesuffix(".")
    elif cause["type"] == "missing":
        message = "is required: add it to the spec"
    elif cause["type"] == "model_type":
        message = "should be a JSON object"
    elif len(path) > 1 and path[-1] in _VALUE_BRANCHES and path[0] != "metadata":
        path, message = path[:-1], "should be text, a number, true or false"
    elif not message.startswith("should"):
        message = f"is not allowed: {message}"
    name = f"`{'.'.join(map(str, path))[:200]}`" if path else "The spec"
    return Fault(f"{name} {message}" + ("" if message[-1] == "?" else "."), json_pointer(path))


def _conflicts(spec: Spec) -> Iterator[tuple[str, str]]:
    if faults := list(layout_conflicts(spec)):  # the other checks take the layout as sound
        yield from faults
        return
    yield from _group_conflicts(spec)
    yield from _column_conflicts(spec)
    yield from _sample_conflicts(spec)
    yield from _decision_conflicts(spec)
    yield from metric_conflicts(spec)


def _group_conflicts(spec: Spec) -> Iterator[tuple[str, str]]:
    if len(set(spec.attributes)) < len(spec.attributes):
        yield "/groups", "`groups` names a column twice: list each once."
    elif len({*spec.attributes, *spec.explored}) < len(spec.groups) + len(spec.explore):
        yield "/explore", "`explore` names a column twice, or one of `groups`: list each once."
    for member in ("groups", "explore"):
        for index, item in enumerate(getattr(spec, member)):
            if isinstance(item, BinnedAttribute) and any(a >= b for a, b in pairwise(item.bins)):
                yield f"/{member}/{index}/bins", "`bins` must rise strictly, as in [30, 50]."
    named: list[tuple[tuple[Any, ...], GroupValues]] = [
        *((("expected_groups", i), group) for i, group in enumerate(spec.expected_groups)),
        *((("exclude_groups", i), group) for i, group in enumerate(spec.exclude_groups)),
        *((("fallback_groups", i), group) for i, group in enumerate(spec.fallback_groups)),
    ]
    if spec.envy:
        named += [(("envy", "columns", name), group) for name, group in spec.envy.columns.items()]
    attributes = set(spec.attributes)
    for path, group in named:
        partial = path[0] in ("exclude_groups", "fallback_groups")
        if not (group and (set(group) <= attributes if partial else set(group) == attributes)):
            yield (
                json_pointer(path),
                f"A group in `{path[0]}` names {list(group)}: give a value for "
                f"{'one or more' if partial else 'each'} of {spec.attributes}, and no other.",
            )


def _column_conflicts(spec: Spec) -> Iterator[tuple[str, str]]:
    columns, metric = spec.columns, spec.condition.metric
    if columns.label is None and not spec.horizon and (metric.needs_label or spec.tradeoff):
        yield "/columns/label", "Name a label column: only `loss` and `score` need none."
    if columns.personalized is None and (columns.generic is not None or not spec.tradeoff):
        yield (
            "/columns/personalized",
            "To audit one model, name its column in `columns.personalized` and set "
            "`columns.generic` to null. Both may be null only with `tradeoff`.",
        )
    real_valued = [c.metric.name for c in spec.conditions if not c.metric.reads_classes]
    if columns.count is not None and real_valued and not spec.allocation:
        yield (
            "/columns/count",
            f"`columns.count` cannot be used with `{real_valued[0]}`, since averaged lines hide "
            "the variance. Send one row per person, or a file from `bop-audit tally`.",
        )
    if columns.count is not None and columns.subject is not None:
        yield (
            "/columns/subject",
            "A line cannot be both one person (`columns.subject`) and many (`columns.count`): "
            "remove one of them.",
        )
    if spec.require_subject and columns.subject is None:
        yield "/require_subject", "`require_subject` needs the ids: name `columns.subject`."
    if spec.envy and not spec.models:
        yield "/envy", "`envy` needs the personalized model: name `columns.personalized`."
    if spec.entropy.c < spec.entropy.a:
        yield "/entropy/c", "`entropy.c` must be at least `entropy.a`, so no benefit is negative."


def _sample_conflicts(spec: Spec) -> Iterator[tuple[str, str]]:
    columns = spec.columns
    if columns.stratum is not None and columns.cluster is None:
        yield (
            "/columns/stratum",
            "`columns.stratum` needs `columns.cluster`. If people were drawn one by one, leave it "
            "out: the bounds then stay valid, and are at most a little wider.",
        )
    if columns.weight is not None and columns.weight == columns.count:
        yield (
            "/columns/count",
            "One column cannot be both a weight and a count. For a sampling weight, remove "
            "`columns.count`.",
        )
    if columns.cluster is not None and columns.cluster == columns.subject:
        yield (
            "/columns/cluster",
            'People are not clusters: remove `columns.cluster`, and set `repeats` to "average".',
        )
    if spec.repeats != "average":
        return
    if columns.subject is None:
        yield "/repeats", "Averaging needs each person's id: name `columns.subject`."
    if any(condition.metric.inputs is Inputs.RANKS for condition in spec.conditions):
        yield (
            "/repeats",
            "`auc` compares pairs of rows, so it cannot be averaged by person. Keep one row a "
            "person, chosen without regard to the outcome, or use `brier`.",
        )


def _decision_conflicts(spec: Spec) -> Iterator[tuple[str, str]]:
    for member in ("fallback_groups", "explore", "without", "worthwhile_gain"):
        if getattr(spec, member) not in (None, [], {}) and len(spec.models) < 2:
            yield f"/{member}", f"`{member}` needs two models: name both columns, or remove it."
    for attribute, column in spec.without.items():
        if column == spec.columns.personalized:
            yield (
                json_pointer(["without", attribute]),
                "`without` names the personalized model's own column, so nothing would be "
                "compared. Name the predictions of a model trained without that attribute.",
            )
    bound = None if any(metric_conflicts(spec)) else spec.condition.natural_bound
    if bound is not None and (spec.worthwhile_gain or 0) >= bound:
        yield (
            "/worthwhile_gain",
            f"No gain in `{spec.metric}` can exceed {bound:g} here, so `worthwhile_gain` must lie "
            "below that. It is not in per cent: for half a percentage point write 0.005.",
        )
