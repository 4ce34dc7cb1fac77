"""Policies: spec fields that the operator sets, and that a model's author cannot change.

Every other field is closed unless the policy's `open` names it, as in `columns.label`. The fields
are read from the spec's model, so a new one is closed without any change here.
"""

import json
from collections.abc import Collection, Iterator, Sequence
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from app.config.settings import ConfiguredPolicy, Settings
from bop_audit.errors import Fault, Invalid, spec_error
from bop_audit.schemas.policy import (
    Policy,
    PolicyList,
    PolicyRules,
    filled_in,
    inner_fields,
    is_default,
    unknown_policy,
)
from bop_audit.schemas.spec import Spec
from bop_audit.schemas.spec_checks import explain, json_pointer, parse_spec

_FAULTS_SHOWN = 10
FieldPath = tuple[str | int, ...]

HORIZON = "horizon"  # a monitor's setting, which `open` may list beside the spec's fields
_ALWAYS_OPEN = ("model", "metadata", "policy")


def check_policies(settings: Settings) -> None:
    """Refuse to start with a policy that is mistyped, or that no spec could satisfy."""
    for name, policy in settings.policies.items():
        if causes := list(_mistakes(policy)):
            raise Invalid("invalid_settings", f"Correct the policy {name!r}: {' '.join(causes)}")


def _mistakes(policy: ConfiguredPolicy) -> Iterator[str]:
    known = list(field_names())
    for entry in policy.open:
        if entry == "chosen_in_advance":
            yield "`open` cannot list `chosen_in_advance`: only a policy can vouch for that."
        elif entry not in (*known, HORIZON):
            nearest = get_close_matches(entry, known, n=1, cutoff=0.75)
            fix = f"Did you mean `{nearest[0]}`?" if nearest else "Remove it."
            yield f"`open` lists `{entry}`, which is not a spec field. {fix}"
    for key in policy.fixed.keys() - set(known):
        for rule in get_close_matches(key, PolicyRules.model_fields, n=1, cutoff=0.8):
            yield f"`{key}` is not a rule of a policy. Did you mean `{rule}`?"
            return
    if not policy.strict:
        yield (
            "Every policy is strict, so remove `strict = false` and list what a spec may set: "
            f"{_usual_open_list(policy)}. Better still, fix these fields in the policy."
        )
    elif "groups" not in (*policy.fixed, *policy.open):
        yield f"It must set `groups`, or let a spec set them: {_usual_open_list(policy)}."
    document = {"groups": ["any"], **policy.fixed}
    try:
        Spec.model_validate(document)
        if not policy.open:  # no spec could resolve a conflict between fixed fields
            parse_spec(document)
    except ValidationError as error:
        # The spec may supply what a policy leaves out.
        yield from (explain(c).detail for c in error.errors() if c["type"] != "missing")
    except Invalid as error:
        yield error.detail


def _usual_open_list(policy: ConfiguredPolicy) -> str:
    """A line of TOML that opens what describes a table, and nothing that eases the pass mark."""
    columns = policy.fixed.get("columns")
    usual = [] if "groups" in policy.fixed else ["groups"]
    usual += [
        f"columns.{role}"
        for role in ("label", "generic", "personalized")
        if not (isinstance(columns, dict) and role in columns)
    ]
    return f"open = {json.dumps(list(dict.fromkeys([*policy.open, *usual])))}"


def allowed_policies(settings: Settings, project: str) -> list[str]:
    required = settings.project(project).require_policy
    return sorted(set(required if required and isinstance(required, list) else settings.policies))


def list_policies(settings: Settings, project: str) -> PolicyList:
    def describe(name: str) -> Policy:
        policy = settings.policies[name]
        needed = policy.approvals_needed
        rules = policy.model_dump(include=set(PolicyRules.model_fields))
        rules |= {"require_review": needed > 0, "required_approvals": needed}
        return Policy(name=name, spec=policy.fixed, **rules)

    return PolicyList(
        items=[describe(name) for name in allowed_policies(settings, project)],
        required=bool(settings.project(project).require_policy),
    )


def bind_spec(settings: Settings, project: str, document: object) -> Spec:
    """The caller's spec, filled in and bound by the policy that it names."""
    if not isinstance(document, dict):
        return parse_spec(document)
    name = document.get("policy")
    if name is None and not settings.project(project).require_policy:
        return parse_spec(document)
    if name not in (allowed := allowed_policies(settings, project)):
        raise unknown_policy(name, allowed)
    policy = settings.policies[name]
    # A closed field is refused first, or its author would be told to correct what must be removed.
    _refuse([_closed(name, path) for path in closed_choices(policy, document)])
    spec = parse_spec(filled_in(document, policy.fixed))
    _refuse([_fixed(name, path, value) for path, value in _contradictions(policy.fixed, spec)])
    return spec


def meets(policy: ConfiguredPolicy, spec: Spec, exempt: Collection[str] = ()) -> bool:
    """Whether a stored spec is one that the policy would allow today, `exempt` fields aside."""
    # Lacking this promise only makes bounds wider, and audits before 0.3.0 all lack it.
    fixed = {name: value for name, value in policy.fixed.items() if name != "chosen_in_advance"}
    paths = closed_choices(policy, spec.model_dump(mode="json"))
    paths += [path for path, _ in _contradictions(fixed, spec)]
    return all(name_of(path) in exempt for path in paths)


def _refuse(faults: list[Fault]) -> None:
    if shown := faults[:_FAULTS_SHOWN]:
        raise Invalid("policy_conflict", " ".join(fault.detail for fault in shown), shown)


def _closed(name: str, path: FieldPath) -> Fault:
    detail = (
        f"The policy {name!r} does not let a spec set `{name_of(path)}`: leave it out of the "
        "spec, or ask the operator to put it in the policy."
    )
    return Fault(detail, pointer=json_pointer(path))


def _fixed(name: str, path: FieldPath, value: object) -> Fault:
    detail = f"The policy {name!r} fixes `{name_of(path)}` at {value!r}: leave it out of the spec."
    return Fault(detail, pointer=json_pointer(path))


def _contradictions(fixed: dict[str, Any], spec: Spec) -> Iterator[tuple[FieldPath, Any]]:
    """Compare after validation, so that spelling out a default is no contradiction."""
    given = spec.model_dump()
    for name, value in fixed.items():
        inner = isinstance(value, dict) and isinstance(given[name], dict)
        for key in value if inner else [None]:
            wanted = {**given[name], key: value[key]} if inner else value
            try:
                same = Spec.model_validate({**given, name: wanted}) == spec
            except ValidationError:
                same = False
            if not same:
                yield ((name, key), value[key]) if key is not None else ((name,), value)


def check_guarantee(settings: Settings, spec: Spec, guaranteed: Sequence[bool | None]) -> None:
    """Refuse bounds that lack the guarantee which their policy requires.

    `guaranteed` has a flag for the audit's metric, and then one for each guard.
    """
    if not settings.policy(spec.policy).require_guarantee or False not in guaranteed:
        return
    at = guaranteed.index(False)
    metric = spec.conditions[at].metric.name
    if spec.columns.cluster is not None:
        pointer = "/columns/cluster"
        cause = "bounds on clusters have none. Audit people who were drawn one by one"
    elif spec.bounds == "asymptotic":
        pointer, cause = "/bounds", "`asymptotic` bounds have none: leave `bounds` out"
    elif spec.columns.weight is not None and spec.max_weight is None:
        pointer = "/columns/weight"
        cause = "bounds on weighted rows have one only with `max_weight`, the population's largest"
    else:
        pointer = "/guards" if at else "/metric"
        cause = (
            f"`{metric}` has none here. A loss needs a known limit, from `value_range` or "
            "`max_difference`, and rows that were tallied by release 0.2.0 or later. `auc` never "
            "has one"
        )
    detail = f"The policy {spec.policy!r} requires bounds with a guarantee, and {cause}."
    raise spec_error(detail, pointer, "policy_conflict")


def field_names(fields: dict[str, FieldInfo] = Spec.model_fields) -> Iterator[str]:
    """The name of every spec field, nested ones included."""
    for name, field in fields.items():
        yield name
        yield from (f"{name}.{inner}" for inner in field_names(inner_fields(field)))


def name_of(path: FieldPath) -> str:
    return ".".join(step for step in path if isinstance(step, str))


def is_open(policy: ConfiguredPolicy, name: str) -> bool:
    """Opening a field opens all that is inside it."""
    return any(f"{name}.".startswith(f"{entry}.") for entry in (*_ALWAYS_OPEN, *policy.open))


def closed_choices(policy: ConfiguredPolicy, document: dict[str, Any]) -> list[FieldPath]:
    """The paths at which a spec sets a field that the policy neither fixes nor opens."""
    closed = [
        path
        for path in _choices(document, Spec.model_fields, policy.fixed, ())
        if not is_open(policy, name_of(path))
    ]
    # A tally of given losses names no label. Under any other metric, a null label is refused.
    if ("columns", "label") in closed and document["columns"]["label"] is None:
        closed.remove(("columns", "label"))
    outermost = {path for path in closed if len(path) == 1}
    return [path for path in closed if len(path) == 1 or path[:1] not in outermost]


def _choices(
    given: dict[str, Any], fields: dict[str, FieldInfo], fixed: dict[str, Any], parent: FieldPath
) -> Iterator[FieldPath]:
    """The fields that `given` changes from their defaults, apart from those that are `fixed`."""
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
