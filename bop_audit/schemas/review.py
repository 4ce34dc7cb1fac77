"""Reviews of an audit, and the gate that reads them."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import Field

from bop_audit.schemas.open_enums import OPEN_ENUM
from bop_audit.schemas.result_base import Section, Verdict
from bop_audit.schemas.spec import Member

ReviewDecision = Literal["approve", "reject", "waive"]
REVIEWS_SHOWN = 20


class ReviewRequest(Member):
    """A person's decision on a finished audit."""

    decision: ReviewDecision
    """`approve` is for a certified audit, and `waive` lets any other through the gate for a time.
    `reject` closes the gate."""
    reviewer: str = Field(min_length=1, max_length=256, examples=["Model risk board"])
    """Who decided. The service records the key that sent it, and cannot check this name."""
    reason: str | None = Field(None, max_length=4000)
    """Why. A waiver needs one."""
    expires_at: datetime | None = Field(None, strict=False)
    """When it runs out; without a zone, in UTC. A waiver needs one, and a rejection takes none."""


class Review(Section):
    """A decision on an audit. It is never edited: a later review takes its place."""

    id: str
    """The review's id."""
    audit_id: str
    """The audit that it is about."""
    number: int
    """Its number among the audit's reviews, from 1. The highest counts."""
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
    """The id of the key that sent it. Null where no key was needed."""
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
]


class Gate(Section):
    """Whether a version of a model may be released now."""

    allowed: bool
    """The answer. Release only on true."""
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

    def __bool__(self) -> bool:
        # Otherwise `if client.gate(...)` would let every model through.
        return self.allowed
