"""Which of a spec's own choices a policy forbids.

The members are read off the spec's model, so one that is added later is closed without any change
here. They are named as in a policy's `open`: `columns.label`, `guards.threshold`.
"""

from collections.abc import Iterator
from typing import Any

from pydantic.fields import FieldInfo

from app.config.settings import ConfiguredPolicy
from bop_audit.schemas.policy import inner_fields, is_default
from bop_audit.schemas.spec import Spec

Path = tuple[str | int, ...]

HORIZON = "horizon"  # a monitor's term, which `open` may list beside the spec's members
_ALWAYS_OPEN = ("model", "metadata", "policy")
_PASS_MARK = ("metric", "required_gain", "confidence", "guards")
_USUAL_POSITIVE = ("1", "1.0", "true", "yes")

# Programs written for release 0.1.0 may set these under a policy that is not strict. Never add to
# this list: a later member that cannot move a verdict belongs in the next one.
_FIRST_RELEASE = {
    "bootstrap": ("resamples", "seed"),
    "classes": (),
    "columns": ("label", "generic", "personalized", "count", "subject"),
    "confidence": (),
    "entropy": ("alphas", "a", "c", "favorable_label"),
    "envy": ("columns", "tolerance"),
    "epsilon": (),
    "exclude_groups": (),
    "expected_groups": (),
    "groups": ("column", "bins"),
    "guards": ("metric", "required_gain"),
    "metric": (),
    "on_missing": (),
    "positive_label": (),
    "required_gain": (),
    "spellings": (),
    "threshold": (),
    "tradeoff": ("score", "alpha", "gammas", "split", "split.column", "split.fit"),
}
_HARMLESS = ("calibration", "join_on", "explore", "explore.column", "explore.bins", "without")
_OPEN_UNLESS_STRICT = frozenset(
    [
        *_FIRST_RELEASE,
        *(f"{outer}.{inner}" for outer, names in _FIRST_RELEASE.items() for inner in names),
        *_HARMLESS,
    ]
)


def member_names(fields: dict[str, FieldInfo] = Spec.model_fields) -> Iterator[str]:
    """The name of every spec member, nested ones included."""
    for name, field in fields.items():
        yield name
        yield from (f"{name}.{inner}" for inner in member_names(inner_fields(field)))


def name_of(path: Path) -> str:
    return ".".join(step for step in path if isinstance(step, str))


def is_open(policy: ConfiguredPolicy, name: str) -> bool:
    """Opening a member opens all that is inside it."""
    return any(f"{name}.".startswith(f"{entry}.") for entry in (*_ALWAYS_OPEN, *policy.open))


def _sets_a_pass_mark(policy: ConfiguredPolicy) -> bool:
    return any(member in policy.members for member in _PASS_MARK)


def closes(policy: ConfiguredPolicy, name: str) -> bool:
    """Whether the policy forbids a term that came after the first release."""
    return (policy.strict or _sets_a_pass_mark(policy)) and not is_open(policy, name)


def closed_choices(policy: ConfiguredPolicy, document: dict[str, Any]) -> list[Path]:
    """The places where a spec, as it was sent, sets a member that the policy closes."""
    if not (policy.strict or _sets_a_pass_mark(policy)):
        return []
    closed = [
        path
        for path in _choices(document, Spec.model_fields, policy.members, ())
        if not is_open(policy, name_of(path))
        and (policy.strict or name_of(path) not in _OPEN_UNLESS_STRICT)
    ]
    # A tally of given losses names no label. Under any other metric, a null label is refused.
    if ("columns", "label") in closed and document["columns"]["label"] is None:
        closed.remove(("columns", "label"))
    outermost = {path for path in closed if len(path) == 1}
    return [path for path in closed if len(path) == 1 or path[:1] not in outermost]


def _choices(
    given: dict[str, Any], fields: dict[str, FieldInfo], fixed: dict[str, Any], parent: Path
) -> Iterator[Path]:
    """The members that `given` moves from their defaults, apart from those that are `fixed`."""
    for name, field in fields.items():
        if name not in given or is_default(field, given[name]):
            continue
        value, path, inner = given[name], (*parent, name), inner_fields(field)
        if name in fixed:
            # A spec may add keys to a policy's outermost objects. All else must equal the policy's.
            if not parent and isinstance(value, dict) and isinstance(fixed[name], dict):
                yield from _choices(value, inner, fixed[name], path)
        elif inner and isinstance(value, dict):
            inside = list(_choices(value, inner, {}, path))
            # An object whose default is null turns something on just by being there.
            yield from inside or ([path] if field.default is None else [])
        else:
            yield path
            for index, item in enumerate(value if inner and isinstance(value, list) else []):
                if isinstance(item, dict):
                    yield from _choices(item, inner, {}, (*path, index))


def weakened_members(policy: ConfiguredPolicy, spec: Spec) -> list[Path]:
    """Members of the first release that a spec may set, but not so as to ease the pass mark."""
    if not _sets_a_pass_mark(policy):
        return []
    default = Spec(groups=spec.groups)
    metrics = [condition.metric for condition in spec.conditions]
    classes_differ = any(metric.reads_classes and metric.needs_two_classes for metric in metrics)
    positive = 1 if spec.positive_label is None else spec.positive_label
    weakened = {
        "metric": spec.metric != default.metric,
        "required_gain": spec.required_gain < default.required_gain,
        "confidence": spec.confidence < default.confidence,
        "exclude_groups": bool(spec.exclude_groups),
        "on_missing": spec.on_missing != default.on_missing,
        # The other class would swap missed cases with false alarms, and so their prices too.
        "positive_label": classes_differ and str(positive).lower() not in _USUAL_POSITIVE,
    }
    return [
        (member,)
        for member, is_weaker in weakened.items()
        if is_weaker and member not in policy.members and not is_open(policy, member)
    ]
