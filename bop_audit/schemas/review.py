"""Reviews of an audit, and the gate that reads them."""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError

from bop_audit.errors import AuditError, Unavailable
from bop_audit.schemas.members import Member, number_as_text
from bop_audit.schemas.open_enums import OPEN_ENUM
from bop_audit.schemas.result_base import Section, Verdict
from bop_audit.schemas.rollout import Rollout

ReviewDecision = Literal["approve", "reject", "waive", "lift"]
REVIEWS_SHOWN = 20


class ReviewRequest(Member):
    """A person's decision on a finished audit."""

    decision: ReviewDecision
    """`approve` is for a certified audit, or for the rollout of a partial one. `waive` releases
    the version to everybody for a time, whatever the audit found. `reject` closes the gate for the
    version, until `lift` ends that rejection."""
    reviewer: str = Field(min_length=1, max_length=256, examples=["Model risk board"])
    """Who decided. The service records the key that sent it, and cannot check this name."""
    reason: str | None = Field(None, max_length=4000)
    """Why. A waiver and a lift need one."""
    expires_at: datetime | None = Field(None, strict=False)
    """When it runs out; without a zone, in UTC. A waiver needs one, an approval may have one."""
    rejection_id: str | None = Field(None, max_length=64)
    """For `lift`: the id of the rejection to end, which may be of any audit of this version."""


class Review(Section):
    """A decision on an audit. It is never edited or removed."""

    id: str
    """The review's id."""
    audit_id: str
    """The audit that it is about."""
    number: int
    """Its number among the audit's reviews, from 1."""
    decision: Annotated[ReviewDecision, OPEN_ENUM]
    """What was decided."""
    reviewer: str
    """Who decided, as the sender named them."""
    reason: str | None
    """Why."""
    expires_at: datetime | None
    """When it runs out."""
    created_at: datetime
    """When it was recorded."""
    submitted_by: str | None
    """The id of the key that sent it, by which reviewers are counted. Null without keys."""
    rejection_id: str | None = None
    """For `lift`: the rejection that it ended."""
    applies_to: Annotated[Literal["everybody", "rollout"], OPEN_ENUM] | None = None
    """Whom an approval or waiver releases the version to. A waiver is always for everybody."""
    required_approvals: int | None = None
    """For an approval or waiver: how many different reviewers the policy needed at the time."""
    record_hash: str
    """The hash of its entry in the chain."""


GateCode = Literal[
    "certified",
    "approved",
    "waived",
    "no_audit",
    "policy_not_allowed",
    "policy_required",
    "policy_changed",
    "version_replaced",
    "unfinished",
    "erased",
    "rejected",
    "review_required",
    "approval_expired",
    "waiver_expired",
    "not_certified",
    "last_attempt_failed",
    "outdated_method",
    "partial_only",
    "certified_in_part",
    "digest_required",
    "digest_mismatch",
    "approved_in_part",
]


class Gate(Section):
    """Whether a version of a model may be released now."""

    allowed: bool
    """The answer. True means for everybody, unless there is a `rollout`."""
    code: Annotated[GateCode, OPEN_ENUM]
    """A stable name for the reason."""
    reason: str
    """The reason, and what would open the gate."""
    audit_id: str | None
    """The version's latest audit under the policy. Null if it has none."""
    verdict: Verdict | None = None
    """That audit's verdict."""
    attempt: int | None = None
    """That audit's number among those of this version and policy."""
    review: Review | None = None
    """That audit's latest review."""
    rejections: list[Review] = Field([])
    """The version's rejections that have not been lifted, newest first."""
    approvals: int | None = None
    """How many different reviewers' approvals of that audit are in force."""
    required_approvals: int | None = None
    """How many the policy needs."""
    expires_at: datetime | None = None
    """When the waiver or the approval that holds the gate open runs out."""
    rollout: Rollout | None = None
    """With `certified_in_part` and `approved_in_part`: the only groups that may get the model."""

    def __bool__(self) -> bool:
        # Otherwise `if client.gate(...)` would let every model through.
        return self.allowed


class Refusal(Member):
    """A submission that was refused for its rows, and so left no audit."""

    model: str = Field(examples=["credit"])
    """The model's name."""
    model_version: str = Field(examples=["3"])
    """Its version."""
    policy: str | None = None
    """The policy that the spec named."""
    code: str = Field(pattern=r"^[a-z][a-z0-9_]{0,63}$", examples=["missing_values"])
    """The error's code. Its detail may quote rows, and is not sent."""

    @classmethod
    def of(cls, spec: Mapping[str, Any], error: AuditError) -> "Refusal | None":
        """None if the error is an outage, or the spec names no model version."""
        model = spec.get("model")
        if isinstance(error, Unavailable) or not isinstance(model, Mapping):
            return None
        try:
            version = number_as_text(model.get("version"))
            named = {"model": model.get("name"), "model_version": version}
            return cls.model_validate(named | {"policy": spec.get("policy"), "code": error.code})
        except ValidationError:
            return None
