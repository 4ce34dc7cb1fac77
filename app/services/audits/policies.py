"""Policies: spec members that the operator sets, and that a model's author cannot change."""

from collections.abc import Iterator
from typing import Any

from pydantic import ValidationError

from app.config import Settings
from bop_audit.errors import Fault, Invalid
from bop_audit.metrics.definition import Rows
from bop_audit.schemas.policy import MERGED_BY_MEMBER, Policy, PolicyList, filled_in, unknown_policy
from bop_audit.schemas.spec import Spec
from bop_audit.schemas.spec_checks import explain, json_pointer, parse_spec

_PASS_MARK = ("metric", "required_gain", "confidence", "guards")
_USUAL_POSITIVE = ("1", "1.0", "true", "yes")


def check_policies(settings: Settings) -> None:
    """Refuse to start with a policy that no spec could satisfy."""
    for name, members in settings.policies.items():
        try:
            Spec.model_validate({"groups": ["any"], **members})
        except ValidationError as error:
            # The spec may supply what a policy leaves out.
            causes = [explain(c).detail for c in error.errors() if c["type"] != "missing"]
            if causes:
                detail = f"Correct the policy {name!r}: {' '.join(causes)}"
                raise Invalid("invalid_settings", detail) from None


def _allowed(settings: Settings, project: str) -> list[str]:
    required = settings.project(project).require_policy
    return required if required and isinstance(required, list) else list(settings.policies)


def list_policies(settings: Settings, project: str) -> PolicyList:
    names = sorted(set(_allowed(settings, project)))
    return PolicyList(
        items=[Policy(name=name, spec=settings.policies[name]) for name in names],
        required=bool(settings.project(project).require_policy),
    )


def bind_spec(settings: Settings, project: str, document: object) -> Spec:
    """The caller's spec, filled in and bound by the policy that it names."""
    if not isinstance(document, dict):
        return parse_spec(document)
    name = document.get("policy")
    required = settings.project(project).require_policy
    allowed = _allowed(settings, project)
    if name is None and not required:
        return parse_spec(document)
    if name not in allowed:
        raise unknown_policy(name, allowed)
    policy = settings.policies[name]
    spec = parse_spec(filled_in(document, policy))
    faults = [
        Fault(
            f"The policy {name!r} fixes `{'.'.join(path)}` at {value!r}: leave it out of the spec.",
            pointer=json_pointer(path),
        )
        for path, value in _contradictions(policy, spec)
    ] + [
        Fault(
            f"This `{member}` could get around the pass mark of the policy {name!r}: leave it out "
            "of the spec, or ask the operator to put it in the policy.",
            pointer=f"/{member}",
        )
        for member in _ways_around(policy, spec)
    ]
    if faults:
        raise Invalid("policy_conflict", " ".join(fault.detail for fault in faults), faults)
    return spec


def _contradictions(policy: dict[str, Any], spec: Spec) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Compare after validation, so that spelling out a default is no contradiction."""
    given = spec.model_dump()
    for member, value in policy.items():
        inner = member in MERGED_BY_MEMBER and given[member] is not None
        for key in value if inner else [None]:
            fixed = {**given[member], key: value[key]} if inner else value
            try:
                same = Spec.model_validate({**given, member: fixed}) == spec
            except ValidationError:
                same = False
            if not same:
                yield ((member, key), value[key]) if key is not None else ((member,), value)


def _ways_around(policy: dict[str, Any], spec: Spec) -> list[str]:
    """A pass mark means little if the author may lower the confidence or leave people out."""
    if not any(member in policy for member in _PASS_MARK):
        return []
    default = Spec(groups=spec.groups)
    one_class = any(condition.metric.rows is not Rows.ALL for condition in spec.conditions)
    positive = 1 if spec.positive_label is None else spec.positive_label
    weakened = {
        "metric": spec.metric != default.metric,
        "required_gain": spec.required_gain < default.required_gain,
        "confidence": spec.confidence < default.confidence,
        "exclude_groups": bool(spec.exclude_groups),
        "on_missing": spec.on_missing != default.on_missing,
        # The other class would turn a guard on missed cases into one on false alarms.
        "positive_label": one_class and str(positive).lower() not in _USUAL_POSITIVE,
    }
    return [member for member, is_weaker in weakened.items() if is_weaker and member not in policy]
