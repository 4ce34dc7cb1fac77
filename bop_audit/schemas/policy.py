"""Policies: spec members that a service's operator sets, and a model's author cannot change."""

from typing import Any

from bop_audit.errors import Invalid, spec_error
from bop_audit.schemas.result_base import Section

# A spec may add to these, where any other member replaces the policy's.
MERGED_BY_MEMBER = ("columns", "model", "metadata", "bootstrap", "entropy", "envy", "tradeoff")


class Policy(Section):
    """A set of spec members that the operator has configured."""

    name: str
    """What a spec gives as `policy` to use it."""
    spec: dict[str, Any]
    """The members that it fixes."""


class PolicyList(Section):
    """The policies that a project may use."""

    items: list[Policy]
    """In order of name."""
    required: bool
    """Whether every audit of this project must name one."""


def filled_in(document: dict[str, Any], fixed: dict[str, Any]) -> dict[str, Any]:
    """A spec, with what it leaves out taken from a policy's members."""
    merged = {**fixed, **document}
    for member in MERGED_BY_MEMBER:
        if isinstance(fixed.get(member), dict) and isinstance(document.get(member), dict):
            merged[member] = {**fixed[member], **document[member]}
    return merged


def unknown_policy(name: object, allowed: list[str]) -> Invalid:
    cause = "requires a policy" if name is None else "has no policy of that name"
    names = sorted(set(allowed))
    fix = f"set `policy` to one of {names}" if names else "the operator must configure one"
    code = "policy_required" if name is None else "unknown_policy"
    return spec_error(f"This project {cause}: {fix}.", "/policy", code)
