"""What a stored audit certifies, judged by its policy as that stands today."""

from dataclasses import dataclass
from typing import Any, Literal

import orjson

from app.config.settings import ConfiguredPolicy
from app.services.audits.policies import meets
from app.storage.schema import Row
from bop_audit.schemas.registry import BASELINE_KEY, SUBMITTER_PREFIX
from bop_audit.schemas.spec import Spec

Defect = Literal["not_certified", "policy_changed", "outdated_method"]

# Earlier methods could certify wrongly without a guarantee, or with the worst groups left out.
FIRST_SAFE_METHOD = 3
_SET_BY_A_BASELINE = ("columns.generic", "join_on")


@dataclass(frozen=True)
class Certificate:
    defect: Defect | None
    is_partial: bool = False  # it covers only the groups of the audit's rollout
    groups_out_of_scope: int = 0  # those that the policy itself excludes


def certificate_of(audit: Row, policy: ConfiguredPolicy) -> Certificate:
    """`audit` must have been read with its result."""
    result = orjson.loads(audit.result or "{}")
    in_part = (result.get("decision") or {}).get("action") == "release_in_part"
    if audit.verdict != "certified" and not in_part:
        return Certificate("not_certified")

    spec = Spec.model_validate_json(audit.spec)
    out_of_scope = result["data"]["groups_excluded"] if "exclude_groups" in policy.fixed else 0
    excluded = result["data"]["groups_excluded"] > out_of_scope
    picked_groups = excluded or (spec.fallback_groups and "fallback_groups" not in policy.fixed)
    guaranteed = _is_guaranteed(result)
    defect: Defect | None = None
    if not _meets_policy(audit, spec, policy) or (policy.require_guarantee and not guaranteed):
        defect = "policy_changed"
    elif result.get("method_version", 1) < FIRST_SAFE_METHOD and (picked_groups or not guaranteed):
        defect = "outdated_method"
    return Certificate(defect, in_part or excluded or bool(spec.fallback_groups), out_of_scope)


def _is_guaranteed(result: dict[str, Any]) -> bool:
    # Method 1 did not say. Its guards could only be rates, which have melded bounds.
    return bool(result.get("guaranteed", result["bop"]["method"] == "melded"))


def _meets_policy(audit: Row, spec: Spec, policy: ConfiguredPolicy) -> bool:
    if audit.policy is None:
        return True
    from_a_registry = (audit.submitted_by or "").startswith(SUBMITTER_PREFIX)
    has_baseline = from_a_registry and BASELINE_KEY in spec.metadata
    return meets(policy, spec, exempt=_SET_BY_A_BASELINE if has_baseline else ())
