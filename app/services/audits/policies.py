"""Policies: spec members that the operator sets, and that a model's author cannot change."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from pydantic import ValidationError

from app.config.settings import ConfiguredPolicy, Settings
from app.services.audits import closed_members
from app.services.audits.closed_members import Path, name_of
from bop_audit.errors import Fault, Invalid, spec_error
from bop_audit.schemas.policy import Policy, PolicyList, PolicyRules, filled_in, unknown_policy
from bop_audit.schemas.spec import Spec
from bop_audit.schemas.spec_checks import explain, json_pointer, parse_spec

_FAULTS_SHOWN = 10


def check_policies(settings: Settings) -> None:
    """Refuse to start with a policy that is mistyped, or that no spec could satisfy."""
    for name, policy in settings.policies.items():
        if causes := list(_mistakes(policy)):
            raise Invalid("invalid_settings", f"Correct the policy {name!r}: {' '.join(causes)}")


def _mistakes(policy: ConfiguredPolicy) -> Iterator[str]:
    known = list(closed_members.member_names())
    for entry in policy.open:
        if entry not in (*known, closed_members.HORIZON):
            [nearest] = get_close_matches(entry, known, n=1, cutoff=0)
            yield f"`open` lists `{entry}`, which is not a spec member. Did you mean `{nearest}`?"
    for key in policy.members.keys() - set(known):
        for rule in get_close_matches(key, PolicyRules.model_fields, n=1, cutoff=0.8):
            yield f"`{key}` is not a rule of a policy. Did you mean `{rule}`?"
            return
    if policy.strict and "groups" not in (*policy.members, *policy.open):
        yield "It is strict, so it must set `groups`, or list it in `open`."
    document = {"groups": ["any"], **policy.members}
    try:
        Spec.model_validate(document)
        if policy.strict and not policy.open:  # no spec could mend members that are at odds
            parse_spec(document)
    except ValidationError as error:
        # The spec may supply what a policy leaves out.
        yield from (explain(c).detail for c in error.errors() if c["type"] != "missing")
    except Invalid as error:
        yield error.detail


def allowed_policies(settings: Settings, project: str) -> list[str]:
    required = settings.project(project).require_policy
    return required if required and isinstance(required, list) else list(settings.policies)


def list_policies(settings: Settings, project: str) -> PolicyList:
    def describe(name: str) -> Policy:
        policy = settings.policies[name]
        rules = policy.model_dump(include=set(PolicyRules.model_fields))
        return Policy(name=name, spec=policy.members, **rules)

    return PolicyList(
        items=[describe(name) for name in sorted(set(allowed_policies(settings, project)))],
        required=bool(settings.project(project).require_policy),
    )


def bind_spec(settings: Settings, project: str, document: object) -> Spec:
    """The caller's spec, filled in and bound by the policy that it names."""
    if not isinstance(document, dict):
        return parse_spec(document)
    name = document.get("policy")
    required = settings.project(project).require_policy
    allowed = allowed_policies(settings, project)
    if name is None and not required:
        return parse_spec(document)
    if name not in allowed:
        raise unknown_policy(name, allowed)
    policy = settings.policies[name]
    # A closed member is refused first, or its author would be told to mend what must be removed.
    _refuse([_closed(name, policy, p) for p in closed_members.closed_choices(policy, document)])
    spec = parse_spec(filled_in(document, policy.members))
    faults = [
        Fault(
            f"The policy {name!r} fixes `{name_of(path)}` at {value!r}: leave it out of the spec.",
            pointer=json_pointer(path),
        )
        for path, value in _contradictions(policy.members, spec)
    ]
    faults += [_closed(name, policy, p) for p in closed_members.weakened_members(policy, spec)]
    _refuse(faults)
    return spec


def unmet_members(policy: ConfiguredPolicy, spec: Spec) -> list[str]:
    """The members in which a stored spec differs from what its policy fixes today."""
    return [name_of(path) for path, _ in _contradictions(policy.members, spec)]


def _refuse(faults: list[Fault]) -> None:
    if shown := faults[:_FAULTS_SHOWN]:
        raise Invalid("policy_conflict", " ".join(fault.detail for fault in shown), shown)


def _closed(name: str, policy: ConfiguredPolicy, path: Path) -> Fault:
    cause = (
        f"The policy {name!r} is strict, and does not let a spec set `{name_of(path)}`"
        if policy.strict
        else f"This `{name_of(path)}` could get around the pass mark of the policy {name!r}"
    )
    fix = "leave it out of the spec, or ask the operator to set it or list it in `open`"
    return Fault(f"{cause}: {fix}.", pointer=json_pointer(path))


def _contradictions(members: dict[str, Any], spec: Spec) -> Iterator[tuple[Path, Any]]:
    """Compare after validation, so that spelling out a default is no contradiction."""
    given = spec.model_dump()
    for member, value in members.items():
        inner = isinstance(value, dict) and isinstance(given[member], dict)
        for key in value if inner else [None]:
            fixed = {**given[member], key: value[key]} if inner else value
            try:
                same = Spec.model_validate({**given, member: fixed}) == spec
            except ValidationError:
                same = False
            if not same:
                yield ((member, key), value[key]) if key is not None else ((member,), value)


def guarantee_missing(spec: Spec) -> Invalid:
    """The refusal of an audit whose bounds lack the guarantee that its policy requires."""
    unlimited = [each.metric.name for each in spec.conditions if each.loss_bound is None]
    if spec.columns.cluster is not None:
        pointer = "/columns/cluster"
        cause = "bounds on clusters have none. Audit people who were drawn one by one"
    elif spec.columns.weight is not None:
        pointer = "/columns/weight"
        cause = "bounds on weighted rows have none. Audit a sample in which all rows count alike"
    elif spec.bounds == "asymptotic":
        pointer, cause = "/bounds", "`asymptotic` bounds have none: leave `bounds` out"
    elif unlimited:
        pointer = "/metric" if unlimited[0] == spec.metric else "/guards"
        cause = (
            f"`{unlimited[0]}` has none here. Use a rate, `brier`, `cost` or `net_benefit`, or "
            "promise a `max_difference` for a loss"
        )
    else:
        pointer = "/policy"
        cause = (
            "this audit would have none. `auc` never has one. A tally file of version 1 gives "
            "none for a real-valued loss: tally its rows again"
        )
    detail = f"The policy {spec.policy!r} requires bounds with a guarantee, and {cause}."
    return spec_error(detail, pointer, "policy_conflict")
