"""Policies: spec fields that a service's operator sets, and a model's author cannot change."""

from typing import Any, get_args, get_origin

from pydantic import Field
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from bop_audit.errors import Invalid, spec_error
from bop_audit.schemas.members import Member
from bop_audit.schemas.result_base import Section
from bop_audit.schemas.spec import Spec


class PolicyRules(Section):
    """What a policy asks, beyond the spec fields that it fixes."""

    strict: bool = True
    """Always true: a spec may set only `model`, `metadata`, `policy` and the fields in `open`."""
    open: list[str] = Field([])
    """Fields that a spec may set, such as `columns.label`, unless the policy fixes them."""
    require_guarantee: bool = False
    """Whether an audit is refused if its bounds would not be guaranteed."""
    require_review: bool = False
    """Whether the gate lets a certified audit through only once a reviewer has approved it."""
    required_approvals: int = Field(0, ge=0, le=100)
    """How many different reviewers must approve an audit, or waive it. `require_review` means 1."""
    require_digest: bool = False
    """Whether an audit must give `model.digest`."""
    max_audits_per_version: int | None = Field(None, gt=0)
    """How often one version of a model may be audited under this policy, and how many monitors
    it may have. Null is no limit."""


class Policy(PolicyRules):
    """A set of spec fields that the operator has configured."""

    name: str
    """What a spec gives as `policy` to use it."""
    spec: dict[str, Any]
    """The fields that it fixes."""


class PolicyList(Section):
    """The policies that a project may use."""

    items: list[Policy]
    """In order of name."""
    required: bool
    """Whether every audit of this project must name one."""


def inner_fields(field: FieldInfo) -> dict[str, FieldInfo]:
    """The fields inside a spec field that is an object, or a list of objects."""

    def fields_in(annotation: Any) -> dict[str, FieldInfo]:
        if isinstance(annotation, type) and issubclass(annotation, Member):
            return annotation.model_fields
        if get_origin(annotation) is dict:  # its keys are the user's, so it counts as one value
            return {}
        return {name: f for part in get_args(annotation) for name, f in fields_in(part).items()}

    return fields_in(field.annotation)


def is_default(field: FieldInfo, value: object) -> bool:
    if field.is_required():
        return False
    return bool(value == to_jsonable_python(field.get_default(call_default_factory=True)))


def filled_in(document: dict[str, Any], fixed: dict[str, Any]) -> dict[str, Any]:
    """A spec, with what it leaves out taken from a policy's fields.

    Generated clients send every default, so a field at its default counts as left out. Fields
    that are objects, such as `columns`, are filled in key by key.
    """
    merged = _over(document, fixed, Spec.model_fields)
    for name, field in Spec.model_fields.items():
        if isinstance(fixed.get(name), dict) and isinstance(document.get(name), dict):
            merged[name] = _over(document[name], fixed[name], inner_fields(field))
    return merged


def _over(
    given: dict[str, Any], fixed: dict[str, Any], fields: dict[str, FieldInfo]
) -> dict[str, Any]:
    left_out = {
        name for name in given.keys() & fields.keys() if is_default(fields[name], given[name])
    }
    return given | {
        name: value for name, value in fixed.items() if name not in given or name in left_out
    }


def unknown_policy(name: object, allowed: list[str]) -> Invalid:
    cause = "requires a policy" if name is None else "has no policy of that name"
    names = sorted(allowed)
    fix = f"set `policy` to one of {names}" if names else "the operator must configure one"
    code = "policy_required" if name is None else "unknown_policy"
    return spec_error(f"This project {cause}: {fix}.", "/policy", code)
